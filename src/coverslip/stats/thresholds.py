"""Thresholds above which a call is precise enough."""

import numpy as np
from scipy.special import betaincinv

_RISK = 0.05


def precision_by_threshold(
    score: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score, falling, with how many reach it and how many of those are right."""
    thresholds, position = np.unique(-score, return_inverse=True)
    return -thresholds, np.bincount(position).cumsum(), np.bincount(position, right).cumsum()


def safe_threshold(score: np.ndarray, right: np.ndarray, target: float) -> float:
    """The lowest threshold whose precision has an exact one-sided 95% bound of `target` or more.

    It is infinite if there is none, and never below a half.
    """
    thresholds, called, hits = precision_by_threshold(score, right)
    bound = np.where(hits > 0, betaincinv(hits.clip(1), called - hits + 1, _RISK), 0)
    return max(0.5, float(thresholds[bound >= target].min(initial=np.inf)))


def paper_threshold(score: np.ndarray, right: np.ndarray, min_coverage: float) -> float:
    """The most precise threshold that calls over `min_coverage`; of equals, the one
    calling most."""
    thresholds, called, hits = precision_by_threshold(score, right)
    precision = np.where(called > min_coverage * len(score), hits / called, -1)
    return float(thresholds[np.flatnonzero(precision == precision.max())[-1]])
