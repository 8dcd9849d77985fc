"""Platt scaling, and the expected calibration error (ECE)."""

import numpy as np
from scipy.special import log_softmax

from coverslip.stats.metrics import Metric

_BINS = 10


def fit_scaling(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Fit Platt scaling to held-out logits. Return the slope, then an offset for each class.

    The slope stays positive, so that ranking is kept. Targets are softened as in Platt (1999),
    so that a small separable sample does not lead to certainty.
    """
    from scipy.optimize import minimize

    classes = logits.shape[1]
    counts = np.bincount(labels, minlength=classes)[labels, None]
    targets = (np.eye(classes)[labels] * counts + 1) / (counts + classes)

    def loss(scaling: np.ndarray) -> float:
        return float(-(targets * _log_scaled(logits, scaling)).sum(axis=1).mean())

    bounds = [(0.05, 20.0)] + [(-20.0, 20.0)] * classes
    return minimize(loss, np.r_[1.0, np.zeros(classes)], bounds=bounds).x


def _log_scaled(logits: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    return log_softmax(logits.astype(float) * scaling[0] + scaling[1:], axis=-1)


def calibrated(logits: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Turn logits into probabilities with the Platt scaling from `fit_scaling`."""
    return np.exp(_log_scaled(logits, scaling))


def forecasts(labels: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's probability of one class, and whether that is its true class.

    The class is the second of two or, with more classes, the most probable one.
    """
    if probabilities.shape[1] == 2:
        return probabilities[:, 1], labels == 1
    return probabilities.max(axis=1), labels == probabilities.argmax(axis=1)


def bins_of(forecast: np.ndarray) -> np.ndarray:
    """Assign forecasts to ten equal-width bins, as a one-hot matrix (rows, bins)."""
    return np.eye(_BINS)[np.minimum((forecast * _BINS).astype(int), _BINS - 1)]


def calibration_error(forecast: np.ndarray, happened: np.ndarray) -> Metric:
    """Build the expected calibration error (ECE): the mean forecast-outcome gap, by bin."""
    gaps = bins_of(forecast) * (happened - forecast)[:, None]
    return lambda weights: np.abs(weights @ gaps).sum(axis=1) / weights.sum(axis=1)


def chance_calibration_error(forecast: np.ndarray, quantile: float = 0.95) -> float:
    """Simulate a quantile of perfect forecasts' ECE, which is well above 0 in a small cohort."""
    rng, bins = np.random.default_rng(0), bins_of(forecast)
    gaps = [((rng.random(len(forecast)) < forecast) - forecast) @ bins for _ in range(1000)]
    return float(np.quantile(np.abs(gaps).sum(axis=1) / len(forecast), quantile))


def error_and_chance(forecast: np.ndarray, happened: np.ndarray) -> tuple[float, float]:
    """Give some forecasts' ECE, and how large chance alone could make it."""
    error = calibration_error(forecast, happened)(np.ones((1, len(forecast))))
    return float(error[0]), chance_calibration_error(forecast)
