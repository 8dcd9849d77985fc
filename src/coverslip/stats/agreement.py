"""Agreement between two readings, as metrics of row weights. Rows outside `where` are left out."""

import numpy as np

from coverslip.stats.metrics import BoundedMetric, Metric, proportion, ratio, ratio_of


def pearson(first: np.ndarray, second: np.ndarray, where: np.ndarray) -> Metric:
    """Build the metric for Pearson's correlation."""
    x, y = (np.where(where, values, 0.0) for values in (first, second))
    terms = np.column_stack([where, x, y, x * x, y * y, x * y])

    def metric(weights: np.ndarray) -> np.ndarray:
        n, sx, sy, xx, yy, xy = (weights @ terms).T
        variances = ((n * xx - sx**2) * (n * yy - sy**2)).clip(0)
        return ratio(n * xy - sx * sy, np.sqrt(variances) * (variances > 1e-12 * n**2 * xx * yy))

    return metric


def kappa(first: np.ndarray, second: np.ndarray, where: np.ndarray, power: int = 0) -> Metric:
    """Build Cohen's kappa of class indices.

    A miss costs the classes that it spans, to this `power`: 1 is linear and 2 quadratic weighting.
    """
    classes = np.arange(max(first.max(initial=0), second.max(initial=0)) + 1)
    spans = np.abs(classes[:, None] - classes)
    cost = (spans > 0) * spans**power
    hot_a, hot_b = ((side[:, None] == classes) * where[:, None] for side in (first, second))

    def metric(weights: np.ndarray) -> np.ndarray:
        expected = ((weights @ hot_a) @ cost * (weights @ hot_b)).sum(axis=1)
        return 1 - ratio((weights @ where) * (weights @ (cost[first, second] * where)), expected)

    # Agreement on the commonest class is mostly chance, so a perfect result rests on the others.
    return BoundedMetric(metric, [where & (second != hot_b.sum(axis=0).argmax())])


def two_by_two(called: np.ndarray, true: np.ndarray, where: np.ndarray) -> dict[str, Metric]:
    """Build sensitivity, specificity, precision (PPV), accuracy and F1 for binary calls."""
    return {
        "sensitivity": proportion(called, true & where),
        "specificity": proportion(~called, ~true & where),
        "precision": proportion(true, called & where),
        "accuracy": proportion(called == true, where),
        "f1": BoundedMetric(
            ratio_of(2.0 * (called & true & where), (1.0 * called + true) * where),
            [(called | true) & where],
        ),
    }


def mcnemar(first_right: np.ndarray, second_right: np.ndarray) -> float:
    """Return McNemar's exact two-sided p-value for equal accuracy on the same cases."""
    from scipy.stats import binomtest

    discordant = int((first_right != second_right).sum())
    return (
        binomtest(int((first_right & ~second_right).sum()), discordant).pvalue
        if discordant
        else 1.0
    )
