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
from coverslip.methods.multimodal_survival.settings import (
    BAG_MODEL,
    NETWORK_NEEDS,
    SLIDES,
    SurvivalSettings,
)
from coverslip.stats.ridge_cox import RiskSets
from coverslip.tasks.survival.columns import outcomes_of

NETWORK = "network"
# The spread of the prior on each candidate's log hazard ratio, around their common one.
_PRIOR_SD = 0.1
_LEAST_SLOPE = 0.02  # the ranking is kept even where validation shows nothing


def key_of(inputs: Collection[str]) -> str:
    """Name the blend for a set of inputs."""
    return " and ".join(sorted(inputs, reverse=True))


def _weights(risks: np.ndarray, outcomes: RiskSets, shares: np.ndarray) -> np.ndarray:
    """Fit a Cox model with positive weights, which a prior shrinks towards `shares` of one."""

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = outcomes.loss(risks @ weights)
        apart = (weights - shares * (shares @ weights) / (shares @ shares)) / _PRIOR_SD**2
        return len(risks) * loss + apart @ weights / 2, len(risks) * gradient @ risks + apart

    bounds = [(_LEAST_SLOPE * share, 5) for share in shares]
    return minimize(objective, 0.1 * shares, jac=True, bounds=bounds).x


def _blend(left_out: Mapping[str, np.ndarray], data: Dataset) -> dict[str, Any]:
    risks = np.column_stack(list(left_out.values()))
    known, (time, event) = ~np.isnan(risks).all(axis=1), outcomes_of(data.units)
    spread, outcomes = np.nanstd(risks, axis=0).clip(1e-6), RiskSets(time[known], event[known])
    # With few members, most patients have no left-out risk from a network. They still count.
    risks = np.where(np.isnan(risks), np.nanmean(risks, axis=0), risks)
    # Two models of the slides count as one input between them.
    halved = [BAG_MODEL in left_out and name in (SLIDES, BAG_MODEL) for name in left_out]
    weights = _weights(risks[known] / spread, outcomes, np.where(halved, 0.5, 1)) / spread
    blended = risks[known] @ weights
    hazards = outcomes.cumulative_hazard(blended, np.array(data.outcome.horizons_years))
    return {
        "weights": dict(zip(left_out, weights.tolist(), strict=True)),
        "median": float(np.median(blended)),
        "hazards": [None if np.isnan(hazard) else hazard for hazard in hazards.tolist()],
    }


def fit_blend(data: Dataset, settings: SurvivalSettings, context: FitContext) -> Part:
    """Fit `weights`, the `median` risk and cumulative baseline `hazards` for each set of inputs."""
    arrays = {k: v for part in context.earlier.values() for k, v in part.arrays.items()}
    left_out = {
        k.removeprefix("left_out."): v
        for k, v in sorted(arrays.items())
        if k.startswith("left_out.")
    }
    needs = {name: {name} for name in left_out}
    needs |= {NETWORK: NETWORK_NEEDS.get(str(settings.network), set()), BAG_MODEL: {SLIDES}}
    modalities, blends = context.earlier["inputs"].info["modalities"], {}
    for given in (c for size in range(len(modalities)) for c in combinations(modalities, size + 1)):
        if usable := {name: risk for name, risk in left_out.items() if needs[name] <= set(given)}:
            blends[key_of(given)] = _blend(usable, data)
    return Part({}, blends)
