"""The workflows' counting rules, and the scores that follow from counts."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coverslip.cohort.ranges import group_of
from coverslip.methods.pdl1_tps.categories import IMMUNE, NEGATIVE, POSITIVE, roles
from coverslip.methods.pdl1_tps.outcome import ScoreOutcome
from coverslip.methods.pdl1_tps.settings import Pdl1Settings
from coverslip.stats.intervals import clopper_pearson

SKIPPED, COUNTED, FILTERED = -1, 0, 1  # what a workflow does with a quarter of a tile
_RESAMPLES = 1000


def treatment(workflow: str, called: Mapping[str, np.ndarray]) -> np.ndarray:
    """Decide from the classifiers' calls whether to skip, count or filter quarters (tiles, 4)."""
    if workflow == "M3":
        return np.array([SKIPPED, FILTERED, FILTERED, COUNTED])[called["small_tiles"]]
    inflamed = called["immune_filter"] if workflow == "M2" else 0
    return np.where(called["tumour_tiles"] == 1, np.where(inflamed, FILTERED, COUNTED), SKIPPED)


@dataclass(frozen=True)
class Count:
    """The cells that a workflow counts: each one's index among the detections, tile and class.

    `removed` marks the positive detections that a filter took for immune cells.
    """

    cells: np.ndarray
    tiles: np.ndarray
    kinds: np.ndarray
    removed: np.ndarray


def count(
    kinds: np.ndarray, quarters: np.ndarray, treated: np.ndarray, settings: Pdl1Settings
) -> Count:
    """Apply a workflow to detections of some `kinds`, in `quarters` (4 to a tile; -1 for none)."""
    role = roles(settings)
    action = np.append(treated.ravel(), SKIPPED)[quarters]
    cells = np.flatnonzero(action != SKIPPED)
    removed = (action[cells] == FILTERED) & (role[kinds[cells]] == POSITIVE)
    kinds = np.where(removed, np.argmax(role == IMMUNE), kinds[cells])
    return Count(cells, quarters[cells] // 4, kinds, removed)


def _interval(points: np.ndarray, tumour: np.ndarray, most: float) -> tuple[float, float]:
    """Bootstrap a 95% interval over tiles, and widen it to the cells' Clopper-Pearson interval."""
    points, tumour = points[tumour > 0], tumour[tumour > 0]
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(tumour), size=len(tumour)) for _ in range(_RESAMPLES))
    low, high = np.quantile([points[d].sum() / tumour[d].sum() for d in draws], [0.025, 0.975])
    exact: Any = clopper_pearson(round(points.sum() / most), round(tumour.sum()))
    return 100 * min(low, most * exact.low), 100 * max(high, most * exact.high)


def scores(found: Count, settings: Pdl1Settings, outcome: ScoreOutcome) -> dict[str, Any]:
    """Pool counts over the slide, and compute the scores, which are missing with too few cells."""
    role = roles(settings)
    weights = np.array([settings.weights.get(name, 1.0) for name in settings.cells]) * (
        role == POSITIVE
    )
    points, tumour = (
        np.bincount(found.tiles, each[found.kinds])
        for each in (weights, np.isin(role, [NEGATIVE, POSITIVE]))
    )
    counts = np.bincount(found.kinds, minlength=len(role))
    row: dict[str, Any] = dict.fromkeys(("score", "score_low", "score_high"), np.nan)
    row |= {"predicted": None, "flag": "", "combined": np.nan, "combined_group": None}
    if tumour.sum() >= settings.min_tumour_cells:
        score = 100 * points.sum() / tumour.sum()
        (low, high) = _interval(points, tumour, weights.max() or 1)
        stained = counts[np.isin(role, [POSITIVE, IMMUNE])].sum()
        combined = min(100.0, 100 * stained / tumour.sum())
        crossed = outcome.cutoffs[
            bisect_right(outcome.cutoffs, low) : bisect_right(outcome.cutoffs, high)
        ]
        row = {
            "score": score,
            "score_low": low,
            "score_high": high,
            "predicted": group_of(score, outcome.cutoffs),
            "flag": " and ".join(f"interval crosses {cutoff:g}" for cutoff in crossed),
            "combined": combined,
            "combined_group": group_of(combined, outcome.combined_cutoffs),
        }
    if not settings.immune:
        del row["combined"], row["combined_group"]
    named = {f"cells_{name}": int(n) for name, n in zip(settings.cells, counts, strict=True)}
    return row | {"tumour_cells": int(tumour.sum()), **named, "removed": int(found.removed.sum())}
