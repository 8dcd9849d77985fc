"""Placing values among the quantiles of the columns that they belong to."""

import numpy as np
from scipy.special import ndtri

LEVELS = np.linspace(0, 1, 33)
_CACHED = 100_000  # values that stay in the processor's cache while every knot passes


def knots_of(values: np.ndarray) -> np.ndarray:
    """Each column's quantiles at `LEVELS`, from its least value to its greatest. NaN is skipped."""
    known = (~np.isnan(values)).sum(axis=0)
    places = np.rint(LEVELS[:, None] * (known - 1)).astype(int)
    return np.take_along_axis(np.sort(values, axis=0), places, axis=0)


def normal_scores(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each value's rank among its column's knots, as a normal quantile.

    Outliers lose their pull.
    """
    scores = ndtri((np.arange(2 * len(knots) + 1) / (2 * len(knots))).clip(0.01, 0.99)).astype("f4")
    found, step = np.empty(values.shape, "f4"), _CACHED // values.shape[1] + 1
    knots = np.ascontiguousarray(knots)
    for start in range(0, len(values), step):
        block = np.ascontiguousarray(values[start : start + step])
        rank = np.zeros(block.shape, np.uint8)
        for knot in knots:
            rank += (block > knot).view(np.uint8)
            rank += (block >= knot).view(np.uint8)
        found[start : start + step] = np.where(np.isnan(block), np.nan, scores.take(rank))
    return found
