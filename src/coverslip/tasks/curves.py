"""ROC curves, for a task's plots."""

import numpy as np

from coverslip.contract.task import Curve, Plot


def roc(name: str, positive: np.ndarray, score: np.ndarray) -> list[Curve]:
    """Compute the ROC curve, thinned to 300 points; none unless both classes occur."""
    from sklearn.metrics import roc_curve

    if positive.all() or not positive.any():
        return []
    x, y, _ = roc_curve(positive, score)
    kept = np.unique(np.linspace(0, len(x) - 1, 300).astype(int))
    return [Curve(name, x[kept].tolist(), y[kept].tolist())]


def roc_plot(curves: list[Curve]) -> Plot:
    """Put ROC curves on one pair of axes."""
    return Plot("roc", "ROC curve", "1 − specificity", "Sensitivity", curves)
