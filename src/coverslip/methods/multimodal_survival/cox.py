"""A ridge Cox model of each input."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from coverslip.contract.case import Case
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Baseline
from coverslip.contract.parts import FitContext, Part
from coverslip.methods.multimodal_survival.inputs import Scaler, inner_folds, standardised
from coverslip.methods.multimodal_survival.settings import (
    CLINICAL_INPUT,
    INNER_FOLDS,
    OMICS,
    SLIDES,
    SurvivalSettings,
)
from coverslip.stats.ridge_cox import RiskSets, ridge_cox
from coverslip.tasks.survival.columns import outcomes_of

# Penalties for each feature, so that they suit any width.
_PENALTIES = {SLIDES: (2.6e-3, 1e-2), OMICS: (1.3e-3, 5e-3), CLINICAL_INPUT: (3e-3, 3e-2)}
_BASELINE_PENALTIES = {SLIDES: 0.5, OMICS: 3.0}


def _unit_weights(
    x: np.ndarray, time: np.ndarray, event: np.ndarray, penalties: list[float]
) -> np.ndarray:
    """Average ridge Cox weights over several penalties, each scaled to risks of unit spread."""
    weights = ridge_cox(x, RiskSets(time, event), penalties).astype(x.dtype)
    return (weights / (x @ weights.T).std(axis=0).clip(1e-9)[:, None]).mean(axis=0)


def _weights(
    name: str, x: np.ndarray, time: np.ndarray, event: np.ndarray, penalty: float
) -> np.ndarray:
    """Fit one input's weights. For omics, average in a fit on features scaled by association.

    Scaling by each feature's link to survival suits a sparse signal, as the plain fit suits a
    diffuse one.
    """
    penalties = [penalty * each * x.shape[1] for each in _PENALTIES[name]]
    plain = _unit_weights(x, time, event, penalties)
    if name != OMICS:
        return plain
    link = np.abs(RiskSets(time, event).loss(np.zeros(len(x)))[1].astype(x.dtype) @ x)
    link /= np.sqrt(np.mean(link**2)) + 1e-12
    return (plain + link * _unit_weights(x * link, time, event, penalties)) / 2


def fit_cox(data: Dataset, settings: SurvivalSettings, context: FitContext) -> Part:
    """Fit each input's Cox weights on all training patients, and give their out-of-fold risks.

    A few hundred patients cannot choose a penalty reliably, so several are averaged.
    """
    (time, event), inner_fold = outcomes_of(data.units), inner_folds(data, context.seed)
    arrays: dict[str, np.ndarray] = {}
    for name, x in Scaler(context.earlier["inputs"]).of_cohort(data).items():
        left_out = np.zeros(len(x))
        for k in range(INNER_FOLDS):
            rest = inner_fold != k
            seen = x[rest]
            weights = _weights(name, seen, time[rest], event[rest], settings.penalty)
            # Centred on the other patients, so that a fold's own mean says nothing of it.
            left_out[~rest] = (x[~rest] - seen.mean(axis=0)) @ weights
        arrays[name] = _weights(name, x, time, event, settings.penalty).astype(np.float32)
        arrays[f"left_out.{name}"] = left_out
    summed = sum(v for k, v in arrays.items() if k.startswith("left_out"))
    risks = RiskSets(time, event)
    context.on_epoch(
        0,
        {"val_loss": min(risks.loss(s * np.asarray(summed))[0] for s in np.geomspace(0.02, 2, 30))},
    )
    return Part(arrays)


def plain_ridge(cases: Sequence[Case]) -> Baseline:
    """Build a baseline that sums the standardised risks of each modality's untuned Cox model."""
    blocks = {SLIDES: np.array([case.bag_mean() for case in cases])} if cases[0].slides else {}
    if cases[0].omics is not None:
        blocks[OMICS] = np.array([case.omics for case in cases])

    def learner(train: pd.DataFrame, seen: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        score = np.zeros(len(new))
        for name in blocks:
            x, unseen = seen[name].to_numpy(), new[name].to_numpy()
            with warnings.catch_warnings(action="ignore"):  # a column may be empty in this fold
                moments = np.nanmean(x, axis=0), np.nanstd(x, axis=0)
            x, unseen = standardised(x, *moments), standardised(unseen, *moments)
            score += unseen @ _unit_weights(x, *outcomes_of(train), [_BASELINE_PENALTIES[name]])
        return pd.DataFrame({"score": score})

    return Baseline(
        pd.concat({name: pd.DataFrame(x) for name, x in blocks.items()}, axis=1), learner
    )
