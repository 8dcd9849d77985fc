"""Detecting omics on another scale, such as TPM for a model of z-scores, by training quantiles.

A real patient is high in some genes and low in others. On another scale, their ranks all move one
way, fly to both ends, or collapse. Each patient is judged alone, and so is each kind of column,
such as `*_rnaseq`.
"""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coverslip.stats.quantiles import LEVELS, normal_scores

# The lowest and highest mean, and the lowest and highest spread, of a patient's normal scores that
# always pass. They hold every patient of ten TCGA cohorts.
_USUAL = np.array([[-0.9, 0.9], [0.5, 1.6]])
_MARGIN = 0.15  # beyond the training patients' own extremes
_FEWEST_IN_KIND = 20
_CODES = (-9999, -999, -99, 999, 9999)  # that stand for a missing value


class OmicsScale:
    """Detects omics on another scale. `extremes` is what `fit_extremes` found in training."""

    def __init__(
        self, genes: Sequence[str], knots: np.ndarray, extremes: Mapping[str, Any] | None = None
    ) -> None:
        suffixes = [f"*_{name.rpartition('_')[2]}" for name in genes]
        counts = Counter(suffixes)
        kinds = np.array([own if counts[own] >= _FEWEST_IN_KIND else "omics" for own in suffixes])
        self._kinds = {kind: np.flatnonzero(kinds == kind) for kind in np.unique(kinds).tolist()}
        # Mutations and copy-number calls have few values, and one patient's can all be high.
        self._continuous = (np.diff(knots, axis=0) > 0).sum(axis=0) > len(LEVELS) // 2
        self._knots, self._extremes = knots, extremes or {}

    def _moments(self, scores: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Compute each patient's mean and spread (2, patients) over some columns."""
        own = scores[:, columns[self._continuous[columns]]]
        with warnings.catch_warnings(action="ignore"):  # a patient may have none of them
            return np.array([np.nanmean(own, axis=1), np.nanstd(own, axis=1)])

    def fit_extremes(self, scores: np.ndarray) -> dict[str, Any]:
        """Find each kind's range of mean and spread in the training patients' normal scores.

        Correlated genes widen the range.
        """
        return {
            kind: np.round([np.nanmin(found, axis=1), np.nanmax(found, axis=1)], 4).T.tolist()
            for kind, columns in self._kinds.items()
            if not np.isnan(found := self._moments(scores, columns).astype(float)).all()
        }

    def _limits(self, kind: str) -> tuple[np.ndarray, np.ndarray]:
        low, high = _USUAL.T
        if kind in self._extremes:
            least, most = np.array(self._extremes[kind]).T
        else:  # a model of format 1, or no continuous column: allow for chance in few columns
            chance = 3.5 / np.sqrt(max(1, int(self._continuous[self._kinds[kind]].sum())))
            least, most = np.array([-chance, 1 - chance]), np.array([chance, 1 + chance])
        return np.minimum(low, least - _MARGIN), np.maximum(high, most + _MARGIN)

    def off_scale(self, values: np.ndarray) -> list[list[str]]:
        """List, for each row of `values`, the kinds of column that are on another scale."""
        scores, found = normal_scores(values, self._knots), [list[str]() for _ in values]
        least, most = self._knots[0], self._knots[-1]
        far = (values < 2 * least - most) | (values > 2 * most - least)  # by the whole range
        judged = ~np.isnan(values) & (most > least)
        coded = far & np.isin(values, _CODES)
        for kind, columns in self._kinds.items():
            (low, high), moments = self._limits(kind), self._moments(scores, columns).T
            odd = ((moments < low) | (moments > high)).any(axis=1)
            odd |= 2 * (far & judged)[:, columns].sum(axis=1) > judged[:, columns].sum(axis=1)
            odd |= coded[:, columns].any(axis=1)
            for row in np.flatnonzero(odd):
                found[row].append(kind)
        return found
