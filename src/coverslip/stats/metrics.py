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
    """A metric from 0 to 1. `support` has the sets of rows it depends on, such as classes."""

    compute: Metric
    support: list[np.ndarray]

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        return self.compute(weights)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide element-wise, giving NaN where the denominator is not positive."""
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def ratio_of(top: np.ndarray, bottom: np.ndarray) -> Metric:
    """Build the ratio of two counts, each summed over the rows. A missing count is 0."""
    top, bottom = np.nan_to_num(top), np.nan_to_num(bottom)
    return lambda weights: ratio(weights @ top, weights @ bottom)


def mean_of(values: np.ndarray, where: np.ndarray | None = None) -> BoundedMetric:
    """Build the mean of per-row values from 0 to 1, over all rows or those in `where`."""
    rows = np.ones(len(values)) if where is None else where.astype(float)
    return BoundedMetric(
        lambda weights: ratio(weights @ (values * rows), weights @ rows), [rows > 0]
    )


@dataclass(frozen=True)
class Proportion(BoundedMetric):
    """A proportion of rows. With one row per patient, it gets a Clopper-Pearson interval."""

    holds: np.ndarray


def proportion(holds: np.ndarray, where: np.ndarray | None = None) -> Proportion:
    """Build the proportion of rows for which `holds` is true, of all or those in `where`."""
    mean = mean_of(holds, where)
    return Proportion(mean.compute, mean.support, holds)


def average(metrics: list[BoundedMetric]) -> BoundedMetric:
    """Build the unweighted (macro) average of several metrics."""
    rows = [rows for metric in metrics for rows in metric.support]
    return BoundedMetric(
        lambda weights: np.mean([metric(weights) for metric in metrics], axis=0), rows
    )


def mean_defined(metrics: list[Metric], sizes: Sequence[float] | None = None) -> Metric:
    """Build the mean of several metrics, skipping undefined ones, weighted by any `sizes`."""
    metric_weights = np.ones(len(metrics)) if sizes is None else np.array(sizes, float)

    def metric(weights: np.ndarray) -> np.ndarray:
        values = np.array([each(weights) for each in metrics]).reshape(len(metrics), len(weights))
        return ratio(metric_weights @ np.nan_to_num(values), metric_weights @ ~np.isnan(values))

    return metric


def binary_auc(positive: np.ndarray, score: np.ndarray) -> BoundedMetric:
    """Build the area under the ROC curve (AUC). A tie counts as a half."""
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
    """Build the AUC or, with more than two classes, the macro-averaged one-vs-rest AUC."""
    classes = range(probabilities.shape[1])
    classes = classes[1:] if len(classes) == 2 else classes
    return average([binary_auc(labels == k, probabilities[:, k]) for k in classes])


def recall(labels: np.ndarray, predicted: np.ndarray, of: int) -> BoundedMetric:
    """Build the recall of class `of`, from the true and the predicted class indices."""
    return mean_of(predicted == of, labels == of)


def brier(labels: np.ndarray, probabilities: np.ndarray) -> Metric:
    """Build the Brier score, summed over classes and halved so that two give the usual value."""
    one_hot = np.eye(probabilities.shape[1])[labels]
    return mean_of(((probabilities - one_hot) ** 2).sum(axis=1) / 2)
