"""Survival statistics. `event` is true where it happened, and a higher `risk` is worse."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.linalg import LinAlgError

from coverslip.core.errors import CoverslipError
from coverslip.stats.metrics import Metric, binary_auc, ratio, ratio_of

_MAX_PAIRS = 8_000_000  # held at once
_STEP_SIZES = (0.95, 0.5, 0.2, 0.05)  # of Newton's method, from lifelines' default down
_CAP_TOLERANCE_YEARS = 0.02  # five years may be written as 1,826 days, 1,825 or 60 months


def c_index(time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> Metric:
    """Build Harrell's C-index. A tie in risk counts as a half; no comparable pair gives NaN.

    A bootstrap of lifelines' own would take minutes.
    """
    cases = np.array_split(np.flatnonzero(event), len(time) * event.sum() // _MAX_PAIRS + 1)

    def metric(weights: np.ndarray) -> np.ndarray:
        weights, totals = weights.astype(np.float32), np.zeros((2, len(weights)))
        for rows in cases:
            comparable = (time > time[rows, None]) | ((time == time[rows, None]) & ~event)
            concordant = comparable * (np.sign(risk[rows, None] - risk) + 1) / 2
            for total, pairs in zip(totals, (concordant, comparable), strict=True):
                total += ((weights[:, rows] @ pairs.astype(np.float32)) * weights).sum(
                    axis=1, dtype=float
                )
        return ratio(totals[0], totals[1])

    return metric


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> Any:
    """Fit lifelines' Kaplan-Meier estimator and return it."""
    from lifelines import KaplanMeierFitter

    return KaplanMeierFitter().fit(time, event)


def ipcw_labels(
    time: np.ndarray, event: np.ndarray, horizon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return who had the event by `horizon`, and inverse probability of censoring weights (IPCW).

    Patients censored before the horizon get weight 0, since they are not negatives; the others'
    weights make up for them. Follow-up capped at about the horizon counts as reaching it.
    """
    uncensored = kaplan_meier(time, ~event).survival_function_.iloc[:, 0]
    steps, case = np.r_[1, uncensored.to_numpy()], event & (time <= horizon)
    if horizon - _CAP_TOLERANCE_YEARS <= time.max() <= horizon:
        horizon = np.nextafter(time.max(), 0)
    just_before = steps[np.searchsorted(uncensored.index, time)]
    probability = np.where(
        case, just_before, steps[np.searchsorted(uncensored.index, horizon, "right")]
    )
    return case, np.where(case | (time > horizon), 1 / probability.clip(1e-6), 0)


def dynamic_auc(case: np.ndarray, weight: np.ndarray, risk: np.ndarray) -> Metric:
    """Build the time-dependent AUC at a horizon, from the results of `ipcw_labels`."""
    auc = binary_auc(case, risk)
    return lambda weights: auc(weights * weight)


def integrated_brier(
    time: np.ndarray, event: np.ndarray, horizons: Sequence[float], survival: np.ndarray
) -> Metric:
    """Build the IPCW Brier score of `survival` (rows, horizons), averaged from 0 to the last."""
    errors = [np.zeros(len(time))]
    for horizon, predicted in zip(horizons, survival.T, strict=True):
        case, weight = ipcw_labels(time, event, horizon)
        errors.append(weight * (predicted - ~case) ** 2)
    return ratio_of(
        np.asarray(np.trapezoid(errors, [0, *horizons], axis=0)) / horizons[-1], np.ones(len(time))
    )


def log_rank(time: np.ndarray, event: np.ndarray, groups: np.ndarray) -> float:
    """Return the log-rank p-value for equal survival; NaN with one group or no events."""
    from lifelines.statistics import multivariate_logrank_test

    if len(set(groups)) < 2 or not event.any():
        return float("nan")
    return float(multivariate_logrank_test(time, groups, event).p_value)


@dataclass(frozen=True)
class CoxFit:
    """A fitted Cox model. `risk` is each patient's log relative hazard.

    `terms` has each covariate's hazard `ratio`, its interval (`low`, `high`) and `p`, and
    `hazards_p` from a test of proportional hazards.
    """

    terms: pd.DataFrame
    risk: np.ndarray


class CoxError(CoverslipError):
    """The data cannot support a Cox model. The message says why, as a clause."""


def _fit_until_converged(table: pd.DataFrame) -> Any:
    """Fit lifelines' Cox model, retrying with smaller steps until it converges.

    Newton's method can overshoot where a covariate is rare or skewed. lifelines may then raise, or
    only warn and return where it stopped.
    """
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError

    for step in _STEP_SIZES:
        with (
            warnings.catch_warnings(record=True) as warned,
            suppress(ConvergenceError, LinAlgError),
        ):
            warnings.simplefilter("always")
            options = {"step_size": step, "max_steps": round(500 / step)}
            model = CoxPHFitter().fit(table, "_time", "_event", fit_options=options)
            if not any("failed to converge" in str(warning.message) for warning in warned):
                return model
    raise CoxError("the fit does not converge, as when one covariate repeats others")


def cox(time: np.ndarray, event: np.ndarray, covariates: pd.DataFrame) -> CoxFit:
    """Fit an unpenalised Cox model to numeric covariates, or raise `CoxError` if none fits."""
    from lifelines.statistics import proportional_hazard_test

    varying = covariates.loc[:, covariates.nunique() > 1].astype(float).reset_index(drop=True)
    if varying.columns.empty:
        raise CoxError("every patient has the same value")
    if event.sum() <= len(varying.columns):
        raise CoxError(f"{event.sum()} events are too few for {len(varying.columns)} terms")
    model = _fit_until_converged(table := varying.assign(_time=time, _event=event))
    with warnings.catch_warnings(action="ignore"):
        test = proportional_hazard_test(model, table, time_transform="km").summary
        columns = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]
        terms = model.summary[columns].set_axis(["ratio", "low", "high", "p"], axis=1)
    return CoxFit(
        terms.assign(hazards_p=test["p"]), model.predict_log_partial_hazard(table).to_numpy()
    )
