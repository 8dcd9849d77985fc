"""The AUC over pairs of patients whom the same fold model scored, and its test against chance.

A fold that holds out many of a rare target's cases trains on few, so it gives all its patients low
probabilities. Pairs across folds would therefore put a target without signal well below 0.5.
"""

import numpy as np
from scipy.special import ndtr

from coverslip.stats.metrics import BoundedMetric, ratio


def within_fold_auc(positive: np.ndarray, score: np.ndarray, fold: np.ndarray) -> BoundedMetric:
    """Build the share of a fold's positive-negative pairs that are in the right order.

    Args:
        positive: 1 or 0 for each row, or NaN to leave it out.
        score: Higher for a likelier positive. A tie counts as a half.
        fold: Each row's fold, as an integer.
    """
    start = fold * len(score)
    key = start + np.unique(score, return_inverse=True)[1]  # sorts by fold, then by score
    cases, controls = np.flatnonzero(positive == 1), np.flatnonzero(positive == 0)
    controls = controls[np.argsort(key[controls])]
    edges = [start, key, key + 1, start + len(score)]
    first, beaten, tied, last = (np.searchsorted(key[controls], own[cases]) for own in edges)

    def metric(weights: np.ndarray) -> np.ndarray:
        below = np.zeros((len(weights), len(controls) + 1))
        np.cumsum(weights.take(controls, axis=1), axis=1, out=below[:, 1:])
        own, earlier = weights[:, cases], below[:, first]
        wins = own * ((below[:, beaten] + below[:, tied]) / 2 - earlier)
        return ratio(wins.sum(axis=1), (own * (below[:, last] - earlier)).sum(axis=1))

    return BoundedMetric(metric, [positive == 1, positive == 0])


def auc_p_value(positive: np.ndarray, score: np.ndarray, fold: np.ndarray) -> float:
    """Test that `within_fold_auc` is above 0.5, by a one-sided Mann-Whitney test within folds.

    Cross-validated folds are not independent: of two patients, each helps to train the model that
    scores the other. For a linear learner that doubles the statistic's variance (every pair counts
    twice), so with several folds the variance is doubled. With no pair to compare, the result is 1.
    """
    from scipy.stats import rankdata

    known, excess, variance = ~np.isnan(positive), 0.0, 0.0
    for number in (folds := np.unique(fold[known])):
        rows = known & (fold == number)
        ranks, cases, count = rankdata(score[rows]), positive[rows] == 1, rows.sum()
        excess += (ranks[cases] - ranks.mean()).sum()
        variance += cases.sum() * (~cases).sum() * ranks.var() / max(1, count - 1)
    if not variance:
        return 1.0
    return float(ndtr((0.5 - excess) / np.sqrt(variance * min(2, len(folds)))))
