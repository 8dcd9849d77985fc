"""Metrics as functions of row weights, so that a bootstrap is a few matrix operations.

A metric takes weights (resamples, rows) and gives a value for each resample, NaN where it is
undefined. Labels are class indices and probabilities are (rows, classes).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Metric = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Share:
    """A metric from 0 to 1 that rests on some sets of rows, such as each class's."""

    compute: Metric
    rests_on: list[np.ndarray]

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        return self.compute(weights)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def mean_of(values: np.ndarray, where: np.ndarray | None = None) -> Share:
    """The mean of a value from 0 to 1 of each row, or of some rows."""
    rows = np.ones(len(values)) if where is None else where.astype(float)
    return Share(lambda weights: _ratio(weights @ (values * rows), weights @ rows), [rows > 0])


def average(metrics: list[Share]) -> Share:
    """The plain mean of several metrics."""
    rows = [rows for metric in metrics for rows in metric.rests_on]
    return Share(lambda weights: np.mean([metric(weights) for metric in metrics], axis=0), rows)


def binary_auc(positive: np.ndarray, score: np.ndarray) -> Share:
    """The area under the ROC curve; a tie counts a half."""
    order = np.argsort(score, kind="stable")
    starts = np.unique(score[order], return_index=True)[1]
    is_positive = positive[order]

    def metric(weights: np.ndarray) -> np.ndarray:
        ordered = weights[:, order]
        positives = np.add.reduceat(ordered * is_positive, starts, axis=1)
        negatives = np.add.reduceat(ordered * ~is_positive, starts, axis=1)
        wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
        return _ratio(wins, positives.sum(axis=1) * negatives.sum(axis=1))

    return Share(metric, [positive, ~positive])


def auc(labels: np.ndarray, probabilities: np.ndarray) -> Metric:
    """AUC; with more than two classes, the mean of each class against the rest."""
    classes = range(probabilities.shape[1])
    classes = classes[1:] if len(classes) == 2 else classes
    return average([binary_auc(labels == k, probabilities[:, k]) for k in classes])


def recall(labels: np.ndarray, probabilities: np.ndarray, of: int) -> Share:
    """How often a class is the most probable one, among its own rows."""
    return mean_of(probabilities.argmax(axis=1) == of, labels == of)


def brier(labels: np.ndarray, probabilities: np.ndarray) -> Metric:
    """Half the squared error summed over classes, which for two is the usual Brier score."""
    truth = np.eye(probabilities.shape[1])[labels]
    return mean_of(((probabilities - truth) ** 2).sum(axis=1) / 2)
