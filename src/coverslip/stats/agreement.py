"""Agreement between two readings, as metrics of row weights. Rows outside `where` are left out."""

import numpy as np

from coverslip.stats.metrics import BoundedMetric, Metric, proportion, ratio, ratio_of


def pearson(first: np.ndarray, second: np.ndarray, where: np.ndarray) -> Metric:
    """The linear correlation."""
    x, y = (np.where(where, values, 0.0) for values in (first, second))
    terms = np.column_stack([where, x, y, x * x, y * y, x * y])

    def metric(weights: np.ndarray) -> np.ndarray:
        n, sx, sy, xx, yy, xy = (weights @ terms).T
        spread = ((n * xx - sx**2) * (n * yy - sy**2)).clip(0)
        return ratio(n * xy - sx * sy, np.sqrt(spread) * (spread > 1e-12 * n**2 * xx * yy))

    return metric


def kappa(first: np.ndarray, second: np.ndarray, where: np.ndarray, linear: bool = False) -> Metric:
    """Cohen's kappa of class indices. With `linear`, a miss counts by how many classes it spans."""
    classes = np.arange(max(first.max(initial=0), second.max(initial=0)) + 1)
    cost = np.abs(classes[:, None] - classes).clip(max=None if linear else 1)
    ours, theirs = ((side[:, None] == classes) * where[:, None] for side in (first, second))

    def metric(weights: np.ndarray) -> np.ndarray:
        expected = ((weights @ ours) @ cost * (weights @ theirs)).sum(axis=1)
        return 1 - ratio((weights @ where) * (weights @ (cost[first, second] * where)), expected)

    # Agreement on the commonest class is mostly chance, so a perfect result rests on the others.
    return BoundedMetric(metric, [where & (second != theirs.sum(axis=0).argmax())])


def two_by_two(called: np.ndarray, true: np.ndarray, where: np.ndarray) -> dict[str, Metric]:
    """Sensitivity, specificity, precision, accuracy and F1 of yes-or-no calls."""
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
    """The exact two-sided p-value that two readers of the same cases are right as often."""
    from scipy.stats import binomtest

    differing = int((first_right != second_right).sum())
    return (
        binomtest(int((first_right & ~second_right).sum()), differing).pvalue if differing else 1.0
    )
