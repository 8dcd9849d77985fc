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

_PAIRS = 8_000_000  # held at once
_STEPS = (0.95, 0.5, 0.2, 0.05)  # of Newton's method, from lifelines' default down
_CAP_YEARS = 0.02  # five years may be written as 1,826 days, 1,825 or 60 months


def c_index(time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> Metric:
    """Harrell's C-index, a tie in risk counting a half; NaN if no two patients can be compared.

    A bootstrap of lifelines' own would take minutes.
    """
    cases = np.array_split(np.flatnonzero(event), len(time) * event.sum() // _PAIRS + 1)

    def metric(weights: np.ndarray) -> np.ndarray:
        weights, totals = weights.astype(np.float32), np.zeros((2, len(weights)))
        for rows in cases:
            outlives = (time > time[rows, None]) | ((time == time[rows, None]) & ~event)
            right = outlives * (np.sign(risk[rows, None] - risk) + 1) / 2
            for total, pairs in zip(totals, (right, outlives), strict=True):
                total += ((weights[:, rows] @ pairs.astype(np.float32)) * weights).sum(
                    axis=1, dtype=float
                )
        return ratio(totals[0], totals[1])

    return metric


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> Any:
    """A fitted lifelines estimator."""
    from lifelines import KaplanMeierFitter

    return KaplanMeierFitter().fit(time, event)


def ipcw_labels(
    time: np.ndarray, event: np.ndarray, horizon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Who had the event by a horizon, and a weight that makes up for those censored before it.

    Their own weight is 0: they are not negatives. The others' is the inverse of their chance of
    still being followed. Follow-up that is capped at about the horizon counts as reaching it.
    """
    followed = kaplan_meier(time, ~event).survival_function_.iloc[:, 0]
    steps, case = np.r_[1, followed.to_numpy()], event & (time <= horizon)
    if horizon - _CAP_YEARS <= time.max() <= horizon:
        horizon = np.nextafter(time.max(), 0)
    just_before = steps[np.searchsorted(followed.index, time)]
    chance = np.where(case, just_before, steps[np.searchsorted(followed.index, horizon, "right")])
    return case, np.where(case | (time > horizon), 1 / chance.clip(1e-6), 0)


def dynamic_auc(case: np.ndarray, weight: np.ndarray, risk: np.ndarray) -> Metric:
    """The AUC at a horizon, from `ipcw_labels`."""
    auc = binary_auc(case, risk)
    return lambda weights: auc(weights * weight)


def integrated_brier(
    time: np.ndarray, event: np.ndarray, horizons: Sequence[float], survival: np.ndarray
) -> Metric:
    """The Brier score of survival probabilities (rows, horizons), averaged from 0 to the last."""
    errors = [np.zeros(len(time))]
    for horizon, chance in zip(horizons, survival.T, strict=True):
        case, weight = ipcw_labels(time, event, horizon)
        errors.append(weight * (chance - ~case) ** 2)
    return ratio_of(
        np.asarray(np.trapezoid(errors, [0, *horizons], axis=0)) / horizons[-1], np.ones(len(time))
    )


def log_rank(time: np.ndarray, event: np.ndarray, groups: np.ndarray) -> float:
    """The p-value that some groups survive alike; NaN for one group."""
    from lifelines.statistics import multivariate_logrank_test

    if len(set(groups)) < 2 or not event.any():
        return float("nan")
    return float(multivariate_logrank_test(time, groups, event).p_value)


@dataclass(frozen=True)
class CoxFit:
    """For each covariate its hazard `ratio`, `low`, `high`, `p`, and the `hazards_p` of a test
    that hazards are proportional; and each patient's log relative hazard."""

    terms: pd.DataFrame
    risk: np.ndarray


class CoxError(CoverslipError):
    """The data cannot support a Cox model. The message says why, as a clause."""


def _converged(table: pd.DataFrame) -> Any:
    """Newton's method can overshoot where a covariate is rare or skewed, and a smaller step then
    converges. Short of that, lifelines may raise, or only warn and return where it stopped."""
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError

    for step in _STEPS:
        with (
            warnings.catch_warnings(record=True) as warned,
            suppress(ConvergenceError, LinAlgError),
        ):
            warnings.simplefilter("always")
            options = {"step_size": step, "max_steps": round(500 / step)}
            trainer = CoxPHFitter().fit(table, "_time", "_event", fit_options=options)
            if not any("failed to converge" in str(warning.message) for warning in warned):
                return trainer
    raise CoxError("the fit does not converge, as when one covariate repeats others")


def cox(time: np.ndarray, event: np.ndarray, covariates: pd.DataFrame) -> CoxFit:
    """An unpenalised Cox model of numeric covariates. Raises `CoxError` if there can be none."""
    from lifelines.statistics import proportional_hazard_test

    varying = covariates.loc[:, covariates.nunique() > 1].astype(float).reset_index(drop=True)
    if varying.columns.empty:
        raise CoxError("every patient has the same value")
    if event.sum() <= len(varying.columns):
        raise CoxError(f"{event.sum()} events are too few for {len(varying.columns)} terms")
    trainer = _converged(table := varying.assign(_time=time, _event=event))
    with warnings.catch_warnings(action="ignore"):
        test = proportional_hazard_test(trainer, table, time_transform="km").summary
        columns = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]
        terms = trainer.summary[columns].set_axis(["ratio", "low", "high", "p"], axis=1)
    return CoxFit(
        terms.assign(hazards_p=test["p"]), trainer.predict_log_partial_hazard(table).to_numpy()
    )
