"""Blending the candidates' risks, and turning the blend into survival probabilities.

Both use each candidate's out-of-fold risks of the training patients. There is a blend for every
set of inputs that a new patient might come with.
"""

from collections.abc import Collection, Mapping
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import minimize

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.methods.multimodal_survival.settings import NETWORK_NEEDS, SurvivalSettings
from coverslip.stats.ridge_cox import RiskSets
from coverslip.tasks.survival.columns import outcomes_of

NETWORK = "network"
# The spread of the prior on each candidate's log hazard ratio, around their common one.
_PRIOR_SD = 0.1
_LEAST_SLOPE = 0.02  # the ranking is kept even where validation shows nothing


def key_of(inputs: Collection[str]) -> str:
    """Name the blend for a set of inputs."""
    return " and ".join(sorted(inputs, reverse=True))


def _weights(risks: np.ndarray, outcomes: RiskSets) -> np.ndarray:
    """Fit a Cox model with positive weights, which a prior shrinks towards equal ones."""

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = outcomes.loss(risks @ weights)
        apart = (weights - weights.mean()) / _PRIOR_SD**2
        return len(risks) * loss + apart @ weights / 2, len(risks) * gradient @ risks + apart

    start = np.full(risks.shape[1], 0.1)
    return minimize(objective, start, jac=True, bounds=[(_LEAST_SLOPE, 5)] * len(start)).x


def _blend(left_out: Mapping[str, np.ndarray], data: Dataset) -> dict[str, Any]:
    risks = np.column_stack(list(left_out.values()))
    known, (time, event) = ~np.isnan(risks).all(axis=1), outcomes_of(data.units)
    spread, outcomes = np.nanstd(risks, axis=0).clip(1e-6), RiskSets(time[known], event[known])
    # With few members, most patients have no left-out risk from a network. They still count.
    risks = np.where(np.isnan(risks), np.nanmean(risks, axis=0), risks)
    weights = _weights(risks[known] / spread, outcomes) / spread
    blended = risks[known] @ weights
    hazards = outcomes.cumulative_hazard(blended, np.array(data.outcome.horizons_years))
    return {
        "weights": dict(zip(left_out, weights.tolist(), strict=True)),
        "median": float(np.median(blended)),
        "hazards": [None if np.isnan(hazard) else hazard for hazard in hazards.tolist()],
    }


def fit_blend(data: Dataset, settings: SurvivalSettings, context: FitContext) -> Part:
    """Fit `weights`, the `median` risk and cumulative baseline `hazards` for each set of inputs."""
    arrays = {**context.earlier["cox"].arrays, **context.earlier["network"].arrays}
    left_out = {
        k.removeprefix("left_out."): v
        for k, v in sorted(arrays.items())
        if k.startswith("left_out.")
    }
    needs = {
        name: NETWORK_NEEDS[str(settings.network)] if name == NETWORK else {name}
        for name in left_out
    }
    modalities, blends = context.earlier["inputs"].info["modalities"], {}
    for given in (c for size in range(len(modalities)) for c in combinations(modalities, size + 1)):
        if usable := {name: risk for name, risk in left_out.items() if needs[name] <= set(given)}:
            blends[key_of(given)] = _blend(usable, data)
    return Part({}, blends)
