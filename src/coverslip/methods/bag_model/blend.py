"""Blending a bag model's candidates, for each target by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import kendalltau

from coverslip.methods.bag_model.settings import PROTOTYPES, TOP_TILES
from coverslip.methods.bag_model.targets import Target, column_slices
from coverslip.stats.stacking import fit_stack

# The shares that served best on the development tasks, against 1 for any other candidate.
_PRIOR_SHARES = {PROTOTYPES: 2.0, TOP_TILES: 1.5}


@dataclass(frozen=True)
class Blend:
    """Turns the candidates' columns for one target into its outputs. It is stored as JSON.

    Attributes:
        basis: The target's `basis`.
        weights: Each candidate's weight.
        offsets: One for each output.
        shares: Each candidate's part in the blend.
        concordance: Each candidate's out-of-fold concordance with the target: for two classes, AUC.
        error: The standard error of a concordance that is due to chance.
        loss: The blend's out-of-fold loss.
    """

    basis: Any
    weights: dict[str, float]
    offsets: Any
    shares: dict[str, float] = field(default_factory=dict)
    concordance: dict[str, float] = field(default_factory=dict)
    error: float = 0.0
    loss: float = 0.0

    def __call__(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        blended = sum(weight * columns[name] for name, weight in self.weights.items())
        return blended @ np.array(self.basis) + self.offsets


def _concordance(output: np.ndarray, truth: np.ndarray) -> float:
    """Compute Harrell's C from Kendall's tau-b, whose pairs are counted in n log n time."""
    pairs = [len(x) ** 2 - np.square(np.unique_counts(x).counts).sum() for x in (output, truth)]
    if not all(pairs):
        return 0.5
    return 0.5 + float(kendalltau(output, truth).statistic * np.sqrt(pairs[0] / pairs[1])) / 2


def _chance_error(truth: np.ndarray) -> float:
    """Give the standard error of a random score's concordance, allowing for ties in `truth`."""
    shares = np.unique_counts(truth).counts / len(truth)
    untied = max(1 - np.sum(shares**2), 1e-9)
    return float(np.sqrt((1 - np.sum(shares**3)) / len(truth)) / (3 * untied))


def _blend(target: Target, left_out: Mapping[str, np.ndarray]) -> Blend:
    known = ~np.isnan(values := np.asarray(target.values, float))
    columns, truth = np.array([own[known] for own in left_out.values()]), target.columns()[known]
    prior = np.array([_PRIOR_SHARES.get(name, 1) for name in left_out])
    stack = fit_stack(columns @ target.basis, values[known], prior)
    alone = [np.mean(list(map(_concordance, own.T, truth.T, strict=True))) for own in columns]
    weights, shares, concordance = (
        dict(zip(left_out, map(float, each), strict=True))
        for each in (stack.weights, stack.shares, alone)
    )
    offsets, error = stack.offsets.tolist(), float(np.mean(list(map(_chance_error, truth.T))))
    return Blend(target.basis.tolist(), weights, offsets, shares, concordance, error, stack.loss)


def by_target(
    columns: Mapping[str, np.ndarray], bases: Sequence[Any]
) -> list[dict[str, np.ndarray]]:
    """Divide each candidate's columns among the targets that have these bases."""
    return [{name: x[..., own] for name, x in columns.items()} for own in column_slices(bases)]


def fit_blends(targets: Sequence[Target], left_out: Mapping[str, np.ndarray]) -> list[Blend]:
    """Fit each target's blend on the candidates' out-of-fold columns (patients, columns)."""
    return list(map(_blend, targets, by_target(left_out, [t.basis for t in targets]), strict=True))


def blended(blends: Sequence[Blend], columns: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Give each target's outputs."""
    divided = by_target(columns, [blend.basis for blend in blends])
    return [blend(own) for blend, own in zip(blends, divided, strict=True)]
