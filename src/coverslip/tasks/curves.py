"""ROC and calibration curves, for a task's plots."""

import numpy as np

from coverslip.contract.task import Curve, Plot
from coverslip.stats.calibration import bins_of
from coverslip.stats.intervals import clopper_pearson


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


def calibration_plot(subject: str, forecast: np.ndarray, happened: np.ndarray) -> Plot:
    """Plot how often `subject` happened, with its exact interval, against its binned forecasts."""
    points = []
    for rows in bins_of(forecast).T.astype(bool):
        if rows.any():
            share = clopper_pearson(int(happened[rows].sum()), int(rows.sum()))
            points.append((forecast[rows].mean(), share.value, share.low, share.high))
    curve = Curve(subject, *np.array(points).T.tolist())
    return Plot(
        "calibration", "Calibration", f"Probability of {subject}", "Observed share", [curve]
    )
