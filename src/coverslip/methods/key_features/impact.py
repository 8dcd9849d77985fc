"""Impact scores, the agreement filter, and the patient-by-feature matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coverslip.methods.key_features.codebook import TileAssignments
from coverslip.stats.survival import ipcw_labels
from coverslip.tasks.classification.outcome import ClassOutcome
from coverslip.tasks.survival.columns import outcomes_of

Endpoint = tuple[np.ndarray, np.ndarray]  # who is positive, and weights (0 if censored earlier)


def endpoints(units: pd.DataFrame, outcome: Any) -> dict[str, Endpoint]:
    """Give the binary endpoints by name, the main one last. Censoring is weighted by IPCW."""
    if isinstance(outcome, ClassOutcome):
        return {"class": ((units["label"] == outcome.classes[1]).to_numpy(), np.ones(len(units)))}
    return {f"{h:g}y": ipcw_labels(*outcomes_of(units), h) for h in outcome.horizons_years}


def shares(values: list[np.ndarray], size: int) -> np.ndarray:
    """Give each patient's share of each of `size` values, so that a large gland counts no more."""
    return np.array(
        [np.bincount(each.ravel(), minlength=size) / max(1, each.size) for each in values]
    ).reshape(len(values), size)


def frequencies(
    mix: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Average the mix of the positive and of the negative patients, for each row of weights."""
    sides = (weights * positive, weights * ~positive)
    return tuple(side @ mix / side.sum(axis=-1, keepdims=True).clip(1e-9) for side in sides)


def impact(
    mix: np.ndarray, positive: np.ndarray, weights: np.ndarray, shrinkage: float
) -> np.ndarray:
    """Compute r₊ / (r₊ + r₋), after adding `shrinkage` patients of an even mix to each side."""
    known = np.atleast_2d(weights).any(axis=0)
    fewest = min((known & positive).sum(), (known & ~positive).sum())
    prior = shrinkage / max(1, mix.shape[1] * fewest) + 1e-12
    with_it, without = frequencies(mix, positive, weights)
    return (with_it + prior) / (with_it + without + 2 * prior)


@dataclass(frozen=True)
class Impacts:
    """The impact score of each feature, and of each node of any high-magnification autoencoder."""

    features: np.ndarray
    nodes: np.ndarray

    def kept(self, tiles: TileAssignments) -> np.ndarray:
        """Mark the tiles on which both magnifications agree."""
        if not len(self.nodes):
            return np.ones(len(tiles.feature), bool)
        low, high = self.features[tiles.feature], self.nodes[tiles.nodes].mean(axis=1)
        return (low - 0.5) * (high - 0.5) > 0

    def row(self, tiles: TileAssignments, filtered: bool, as_shares: bool) -> np.ndarray:
        """Build a patient's row of the matrix. Where there is a filter, tiles count whole."""
        counts = tiles.counts
        if len(self.nodes):
            kept = self.kept(tiles) | (not filtered)
            counts = np.bincount(tiles.feature, kept, len(self.features))
        return counts / len(tiles.feature) if as_shares else counts
