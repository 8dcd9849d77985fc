"""Metrics of a predicted number as functions of row weights, and its prediction interval."""

import numpy as np

from coverslip.stats.metrics import Metric, ratio


def _correlation(weights: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Correlate under each row of weights. A constant prediction knows nothing, and gives 0."""
    shares = weights / weights.sum(axis=1, keepdims=True).clip(1e-300)
    x, y = (own - (shares * own).sum(axis=1, keepdims=True) for own in (truth, predicted))
    spread = np.sqrt((shares * x * x).sum(axis=1) * (shares * y * y).sum(axis=1))
    found = np.where(_varies(weights, predicted), ratio((shares * x * y).sum(axis=1), spread), 0)
    return np.where(_varies(weights, truth), found, np.nan)


def _varies(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Tell whether the rows that have weight differ. A rounded variance is never quite 0."""
    values, drawn = np.broadcast_to(values, weights.shape), weights > 0
    highest = values.max(axis=1, where=drawn, initial=-np.inf)
    return highest > values.min(axis=1, where=drawn, initial=np.inf)


def correlation(truth: np.ndarray, predicted: np.ndarray) -> Metric:
    """Build Pearson's correlation, which is 0 for a prediction that never varies."""
    return lambda weights: _correlation(weights, truth, predicted)


def _midranks(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Rank the values within each resample, giving ties their mean rank."""
    order = np.argsort(values)
    below = np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    first, last = (np.searchsorted(values[order], values, side) for side in ("left", "right"))
    return (below[:, first] + below[:, last]) / 2


def rank_correlation(truth: np.ndarray, predicted: np.ndarray) -> Metric:
    """Build Spearman's correlation, which is 0 for a prediction that never varies."""
    return lambda weights: _correlation(
        weights, _midranks(weights, truth), _midranks(weights, predicted)
    )


def r_squared(truth: np.ndarray, predicted: np.ndarray) -> Metric:
    """Build the coefficient of determination: 1 less the squared error over the variance."""
    centred, squared_errors = truth - truth[:1].sum(), (truth - predicted) ** 2

    def metric(weights: np.ndarray) -> np.ndarray:
        total = weights @ centred**2 - ratio((weights @ centred) ** 2, weights.sum(axis=1))
        return 1 - ratio(weights @ squared_errors, total * _varies(weights, truth))

    return metric


def conformal_offsets(residuals: np.ndarray, level: float) -> tuple[float, float]:
    """Find what to add to a prediction for an interval that holds `level` of new values.

    Args:
        residuals: Held-out true values less their predictions. If they are too few for the level,
            the interval spans them all.
        level: The share to cover. Each tail gets half of the rest, so the interval can be skewed.
    """
    ordered = np.sort(residuals)
    rank = max(1, int((len(ordered) + 1) * (1 - level) / 2 + 1e-9))
    return float(ordered[rank - 1]), float(ordered[-rank])
