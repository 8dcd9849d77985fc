"""The rank-based inverse normal transform of columns, from stored quantiles (knots)."""

import numpy as np
from scipy.special import ndtri

LEVELS = np.linspace(0, 1, 33)
_BLOCK_VALUES = 100_000  # values that stay in the processor's cache while every knot passes


def knots_of(values: np.ndarray) -> np.ndarray:
    """Return each column's quantiles at `LEVELS`, from minimum to maximum, ignoring NaN."""
    known = (~np.isnan(values)).sum(axis=0)
    ranks = np.rint(LEVELS[:, None] * (known - 1)).astype(int)
    return np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)


def normal_scores(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Map each value's rank among its column's knots to a normal quantile, to damp outliers."""
    scores = ndtri((np.arange(2 * len(knots) + 1) / (2 * len(knots))).clip(0.01, 0.99)).astype("f4")
    result, step = np.empty(values.shape, "f4"), _BLOCK_VALUES // values.shape[1] + 1
    knots = np.ascontiguousarray(knots)
    for start in range(0, len(values), step):
        block = np.ascontiguousarray(values[start : start + step])
        rank = np.zeros(block.shape, np.uint8)
        for knot in knots:
            rank += (block > knot).view(np.uint8)
            rank += (block >= knot).view(np.uint8)
        result[start : start + step] = np.where(np.isnan(block), np.nan, scores.take(rank))
    return result
