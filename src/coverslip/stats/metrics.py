"""Metrics as functions of row weights, so that a bootstrap is a few matrix operations.

A metric takes weights (resamples, rows) and gives a value for each resample, NaN where it is
undefined. Labels are class indices and probabilities are (rows, classes).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

Metric = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class BoundedMetric:
    """A metric from 0 to 1 that rests on some sets of rows, such as each class's."""

    compute: Metric
    support: list[np.ndarray]

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        return self.compute(weights)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def ratio_of(top: np.ndarray, bottom: np.ndarray) -> Metric:
    """One count over another, each pooled over the rows. A missing count is none."""
    top, bottom = np.nan_to_num(top), np.nan_to_num(bottom)
    return lambda weights: ratio(weights @ top, weights @ bottom)


def mean_of(values: np.ndarray, where: np.ndarray | None = None) -> BoundedMetric:
    """The mean of a value from 0 to 1 of each row, or of some rows."""
    rows = np.ones(len(values)) if where is None else where.astype(float)
    return BoundedMetric(
        lambda weights: ratio(weights @ (values * rows), weights @ rows), [rows > 0]
    )


@dataclass(frozen=True)
class Proportion(BoundedMetric):
    """How often something holds. Of one row a patient, it has an exact interval."""

    holds: np.ndarray


def proportion(holds: np.ndarray, where: np.ndarray | None = None) -> Proportion:
    """The share of all rows, or of some, for which something holds."""
    share = mean_of(holds, where)
    return Proportion(share.compute, share.support, holds)


def average(metrics: list[BoundedMetric]) -> BoundedMetric:
    """The plain mean of several metrics."""
    rows = [rows for metric in metrics for rows in metric.support]
    return BoundedMetric(
        lambda weights: np.mean([metric(weights) for metric in metrics], axis=0), rows
    )


def mean_defined(metrics: list[Metric], sizes: Sequence[float] | None = None) -> Metric:
    """The mean of those of several metrics that are defined, weighted by any `sizes`."""
    shares = np.ones(len(metrics)) if sizes is None else np.array(sizes, float)

    def metric(weights: np.ndarray) -> np.ndarray:
        values = np.array([each(weights) for each in metrics]).reshape(-1, len(weights))
        return ratio(shares @ np.nan_to_num(values), shares @ ~np.isnan(values))

    return metric


def binary_auc(positive: np.ndarray, score: np.ndarray) -> BoundedMetric:
    """The area under the ROC curve; a tie counts a half."""
    order = np.argsort(score, kind="stable")
    starts = np.unique(score[order], return_index=True)[1]
    is_positive = positive[order]

    def metric(weights: np.ndarray) -> np.ndarray:
        ordered = weights[:, order]
        positives = np.add.reduceat(ordered * is_positive, starts, axis=1)
        negatives = np.add.reduceat(ordered * ~is_positive, starts, axis=1)
        wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
        return ratio(wins, positives.sum(axis=1) * negatives.sum(axis=1))

    return BoundedMetric(metric, [positive, ~positive])


def auc(labels: np.ndarray, probabilities: np.ndarray) -> Metric:
    """AUC; with more than two classes, the mean of each class against the rest."""
    classes = range(probabilities.shape[1])
    classes = classes[1:] if len(classes) == 2 else classes
    return average([binary_auc(labels == k, probabilities[:, k]) for k in classes])


def recall(labels: np.ndarray, probabilities: np.ndarray, of: int) -> BoundedMetric:
    """How often a class is the most probable one, among its own rows."""
    return mean_of(probabilities.argmax(axis=1) == of, labels == of)


def brier(labels: np.ndarray, probabilities: np.ndarray) -> Metric:
    """Half the squared error summed over classes, which for two is the usual Brier score."""
    truth = np.eye(probabilities.shape[1])[labels]
    return mean_of(((probabilities - truth) ** 2).sum(axis=1) / 2)
