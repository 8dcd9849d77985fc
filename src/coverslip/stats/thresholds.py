"""Score thresholds at which a call has a high enough positive predictive value (PPV)."""

import numpy as np
from scipy.special import betaincinv

_ALPHA = 0.05


def precision_by_threshold(
    score: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each distinct score, descending, with the calls and right calls at or above it."""
    thresholds, position = np.unique(-score, return_inverse=True)
    return -thresholds, np.bincount(position).cumsum(), np.bincount(position, right).cumsum()


def safe_threshold(score: np.ndarray, right: np.ndarray, target: float) -> float:
    """Find the lowest threshold whose PPV has a lower bound of at least `target`.

    The bound is one-sided 95% Clopper-Pearson. The result is infinite if no threshold qualifies,
    and is never below 0.5.
    """
    thresholds, called, hits = precision_by_threshold(score, right)
    bound = np.where(hits > 0, betaincinv(hits.clip(1), called - hits + 1, _ALPHA), 0)
    return max(0.5, float(thresholds[bound >= target].min(initial=np.inf)))


def paper_threshold(score: np.ndarray, right: np.ndarray, min_coverage: float) -> float:
    """Find the threshold with the highest PPV that calls more than `min_coverage` of the rows.

    A tie goes to the threshold that calls the most.
    """
    thresholds, called, hits = precision_by_threshold(score, right)
    precision = np.where(called > min_coverage * len(score), hits / called, -1)
    return float(thresholds[np.flatnonzero(precision == precision.max())[-1]])


def sensitive_threshold(positives: np.ndarray, sensitivity: float) -> float:
    """Find the highest threshold that a new positive reaches with probability `sensitivity`.

    A new score is equally likely to fall in each gap between the held-out scores of `positives`,
    so this is a conformal quantile. It is 0 if they are too few to vouch for any higher.
    """
    rank = int((len(positives) + 1) * (1 - sensitivity) + 1e-9)
    return float(np.sort(positives)[rank - 1]) if rank else 0.0
