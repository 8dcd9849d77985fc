"""Impact scores, the agreement filter, and the patient-by-feature matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coverslip.methods.key_features.codebook import TileAssignments
from coverslip.stats.survival import ipcw_labels
from coverslip.tasks.classification.outcome import ClassOutcome
from coverslip.tasks.survival.columns import outcomes_of

Endpoint = tuple[np.ndarray, np.ndarray]  # who is positive, and each patient's weight


def endpoints(units: pd.DataFrame, outcome: Any) -> dict[str, Endpoint]:
    """By name, the main one last. Whoever was censored before a horizon weighs nothing there."""
    if isinstance(outcome, ClassOutcome):
        return {"class": ((units["label"] == outcome.classes[1]).to_numpy(), np.ones(len(units)))}
    return {f"{h:g}y": ipcw_labels(*outcomes_of(units), h) for h in outcome.horizons_years}


def shares(values: list[np.ndarray], size: int) -> np.ndarray:
    """Each patient's share of each of `size` values, so that a large gland counts no more."""
    return np.array(
        [np.bincount(own.ravel(), minlength=size) / max(1, own.size) for own in values]
    ).reshape(len(values), size)


def frequencies(
    mix: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean mix of the positive and of the negative patients, for one row of weights or many."""
    sides = (weights * positive, weights * ~positive)
    return tuple(side @ mix / side.sum(axis=-1, keepdims=True).clip(1e-9) for side in sides)


def impact(
    mix: np.ndarray, positive: np.ndarray, weights: np.ndarray, shrinkage: float
) -> np.ndarray:
    """r₊ / (r₊ + r₋), after giving each side `shrinkage` patients' worth of an even mix."""
    known = np.atleast_2d(weights).any(axis=0)
    prior = (
        shrinkage / max(1, mix.shape[1] * min((known & positive).sum(), (known & ~positive).sum()))
        + 1e-12
    )
    with_it, without = frequencies(mix, positive, weights)
    return (with_it + prior) / (with_it + without + 2 * prior)


@dataclass(frozen=True)
class Impacts:
    """Of each feature, and of each node of the high magnification, if there is one."""

    features: np.ndarray
    nodes: np.ndarray

    def kept(self, tiles: TileAssignments) -> np.ndarray:
        """The tiles on which both magnifications agree."""
        if not len(self.nodes):
            return np.ones(len(tiles.feature), bool)
        return (self.features[tiles.feature] - 0.5) * (
            self.nodes[tiles.nodes].mean(axis=1) - 0.5
        ) > 0

    def row(self, tiles: TileAssignments, filtered: bool, as_shares: bool) -> np.ndarray:
        """One patient's row of the matrix. The filter keeps or discards whole tiles, so where
        there is one, none is shared among features."""
        counts = tiles.counts
        if len(self.nodes):
            kept = self.kept(tiles) | (not filtered)
            counts = np.bincount(tiles.feature, kept, len(self.features))
        return counts / len(tiles.feature) if as_shares else counts
