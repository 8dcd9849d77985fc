"""Ridge regression of many columns at once, with leave-one-out predictions in closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

# For each feature. The prior is log-normal, and wide enough for a strong signal to overrule it.
_PENALTIES = np.logspace(-4, 3, 22)
_LOG_PRIOR = -0.5 * (np.log(_PENALTIES) / 1.5) ** 2


@dataclass(frozen=True)
class RidgeFit:
    """Predicts each column's distance from its mean as `x @ weights + biases`.

    `left_out` has that prediction for each training row, by a fit without the row.
    """

    weights: np.ndarray
    biases: np.ndarray
    left_out: np.ndarray


def _spectrum(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the squared singular values above 0 and their left vectors, from the smaller Gram
    matrix. That is several times faster than a singular value decomposition."""
    wide = x.shape[1] >= len(x)
    values, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    kept = values > 1e-9 * max(values[-1], 1)
    values, vectors = values[kept], vectors[:, kept]
    return values, vectors if wide else x @ vectors / np.sqrt(values)


def _fit_complete(x: np.ndarray, y: np.ndarray, penalty: float | None) -> RidgeFit:
    middle, spread, rows = x.mean(axis=0), x.std(axis=0), len(x)
    spread = spread + 0.01 * spread.mean() + 1e-9
    x, y = (x - middle) / spread, y - y.mean(axis=0)
    values, vectors = _spectrum(x)
    along = vectors.T @ y
    penalties = np.array([penalty]) if penalty else _PENALTIES * x.shape[1]
    kept = values / (values + penalties[:, None])  # (penalties, directions)
    unexplained = (np.square(y).sum(axis=0) - kept @ np.square(along)).clip(1e-12)
    evidence = np.log1p(-kept).sum(axis=1)[:, None] / 2 - (rows - 1) / 2 * np.log(unexplained)
    posterior = softmax(evidence + (0 if penalty else _LOG_PRIOR[:, None]), axis=0)
    kept = kept.T @ posterior  # (directions, columns)
    leverage = np.square(vectors) @ kept + 1 / rows
    # Less the mean of the other rows, which by itself would predict each row backwards.
    left_out = y - (y - vectors @ (kept * along)) / (1 - leverage).clip(1e-9) + y / max(rows - 1, 1)
    weights = x.T @ (vectors @ (kept * along / values[:, None])) / spread[:, None]
    return RidgeFit(weights, -middle @ weights, left_out)


def fit_ridge(x: np.ndarray, y: np.ndarray, penalty: float | None = None) -> RidgeFit:
    """Fit each column of `y` (rows, columns) on the rows in which it is not NaN.

    Features are standardised. With no `penalty`, the fits at many penalties are averaged by their
    marginal likelihood, which is steadier than choosing one by cross-validation.
    """
    x, known = x.astype(float), ~np.isnan(y)
    fit = RidgeFit(np.zeros((x.shape[1], y.shape[1])), np.zeros(y.shape[1]), np.zeros(y.shape))
    patterns, pattern_of = np.unique(known, axis=1, return_inverse=True)
    for number, rows in enumerate(patterns.T):
        if rows.any():
            columns = np.flatnonzero(pattern_of == number)
            own = _fit_complete(x[rows], y[rows][:, columns], penalty)
            fit.weights[:, columns], fit.biases[columns] = own.weights, own.biases
            fit.left_out[:, columns] = x @ own.weights + own.biases
            fit.left_out[np.ix_(rows, columns)] = own.left_out
    return fit
