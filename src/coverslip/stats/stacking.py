"""Stacking: weighing models by their out-of-fold predictions (Breiman 1996)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from coverslip.core.threads import one_blas_thread

# A few hundred patients cannot tell similar models apart, so a prior draws the weights of the
# standardised outputs towards given shares of their sum. Its tails are Cauchy's: a model that
# clearly knows more than the others escapes it.
_PRIOR_SCALE, _LEAST_WEIGHT, _MOST_WEIGHT = 0.15, 1e-3, 20


@dataclass(frozen=True)
class Stack:
    """Blends outputs as `weights @ outputs + offsets`.

    `shares` is each model's part in that, and `loss` the mean negative log-likelihood.
    """

    weights: np.ndarray
    offsets: np.ndarray
    shares: np.ndarray
    loss: float


def _class_loss(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    truth, logs = np.eye(logits.shape[1])[labels.astype(int)], log_softmax(logits, axis=1)
    truth = (len(labels) * truth + 1) / (len(labels) + logits.shape[1])  # keeps the optimum finite
    return -(truth * logs).sum(), np.exp(logs) - truth


def _number_loss(predicted: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
    """The Gaussian negative log-likelihood, at the best variance."""
    errors = predicted - values[:, None]
    variance = np.square(errors).mean() + 1e-9
    return len(values) / 2 * np.log(variance), errors / variance


@one_blas_thread()
def fit_stack(outputs: np.ndarray, values: np.ndarray, prior: np.ndarray) -> Stack:
    """Fit positive weights by likelihood.

    Args:
        outputs: (models, rows, outputs): a logit for each class, or one output for a number.
        values: Each row's class index or number.
        prior: The share of each model that is expected before the data are seen.
    """
    models, _, width = outputs.shape
    middle = outputs.mean(axis=1)
    centred = outputs - middle[:, None]
    spread = np.sqrt(centred.var(axis=1).sum(axis=1) * min(width, 2))  # of two classes' log odds
    scaled = centred / (spread := np.where(spread > 1e-9, spread, np.inf))[:, None, None]
    # A weight on a number moves the likelihood as much as twice that weight on log odds does.
    level, unit = (0, 1) if width > 1 else (values.mean(), values.std() / 2 or 1)
    loss, values = _class_loss if width > 1 else _number_loss, (values - level) / unit
    prior = prior / prior.sum()

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = point[:models]
        value, slope = loss(np.tensordot(weights, scaled, 1) + point[models:], values)
        apart = (weights - prior * weights.sum()) / _PRIOR_SCALE
        pull = 2 * apart / (1 + apart**2) / _PRIOR_SCALE
        gradient = np.tensordot(scaled, slope, 2) + pull - pull @ prior
        return value + np.log1p(apart**2).sum(), np.r_[gradient, slope.sum(axis=0)]

    bounds = [(_LEAST_WEIGHT * share, _MOST_WEIGHT) for share in prior] + [(None, None)] * width
    starts = np.vstack([prior, np.eye(models)]) if models > 1 else [prior]  # it is not convex
    fits = [minimize(objective, np.r_[s, np.zeros(width)], jac=True, bounds=bounds) for s in starts]
    point = (best := min(fits, key=lambda fit: fit.fun)).x
    weights = unit * point[:models] / spread
    offsets = level + unit * point[models:] - weights @ middle
    parts = point[:models] * np.isfinite(spread)
    return Stack(weights, offsets, parts / (parts.sum() or 1), best.fun / len(values))
