"""Confidence intervals from a percentile bootstrap over patients."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coverslip.stats.metrics import BoundedMetric, Metric, Proportion

RESAMPLES = 2000
_MAX_WEIGHTS = 4_000_000  # weights held at once


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval and standard error. What is undefined is None."""

    value: float | None
    low: float | None = None
    high: float | None = None
    error: float | None = None

    def to_json(self) -> dict[str, Any]:
        values = {"value": self.value, "low": self.low, "high": self.high}
        return {key: None if v is None else round(v, 6) for key, v in values.items()}

    def __str__(self) -> str:
        if self.value is None:
            return "undefined"
        interval = "no interval" if self.low is None else f"{self.low:.3f} to {self.high:.3f}"
        return f"{self.value:.3f} ({interval})"


def clopper_pearson(hits: int, count: int) -> Estimate:
    """Return the proportion `hits / count` with its exact 95% Clopper-Pearson interval."""
    from scipy.special import betaincinv

    if not count:
        return Estimate(None)
    low = betaincinv(hits, count - hits + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, count - hits, 0.975) if hits < count else 1
    p = hits / count
    return Estimate(p, float(low), float(high), (p * (1 - p) / count) ** 0.5)


def _estimate(metric: Metric, patient: np.ndarray, draws: np.ndarray) -> Estimate:
    value = float(metric(np.ones((1, len(patient))))[0])
    if np.isnan(value):
        return Estimate(None)
    if isinstance(metric, Proportion):
        (rows,) = metric.support
        if len(np.unique(patient[rows])) == rows.sum():
            return clopper_pearson(int(metric.holds[rows].sum()), int(rows.sum()))
    defined = draws[~np.isnan(draws)]
    if len(defined) < 0.9 * len(draws):
        return Estimate(value)  # so rare a class that the resamples which hold it would mislead
    low, high = np.quantile(defined, [0.025, 0.975])
    if isinstance(metric, BoundedMetric) and low == high and value in (0, 1):
        # No resample of a perfect result is imperfect: take the exact binomial bound instead.
        bound = 0.025 ** (1 / max(1, min(len(np.unique(patient[rows])) for rows in metric.support)))
        low, high = (bound, 1) if value else (0, 1 - bound)
    return Estimate(value, float(low), float(high), float(defined.std(ddof=1)))


def bootstrap(
    metrics: Mapping[str, Metric], patients: np.ndarray, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Estimate]:
    """Estimate each metric with a 95% percentile bootstrap interval.

    A patient's rows are resampled together, and all metrics use the same resamples.
    """
    names, patient = np.unique(patients, return_inverse=True)
    if not len(names):
        return dict.fromkeys(metrics, Estimate(None))
    rng, count = np.random.default_rng(seed), len(names)
    draws: dict[str, list[np.ndarray]] = {name: [] for name in metrics}
    step = max(1, _MAX_WEIGHTS // len(patient))
    for start in range(0, resamples, step):
        size = min(step, resamples - start)
        picks = rng.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        times_drawn = np.bincount(picks.ravel(), minlength=size * count).reshape(size, count)
        weights = times_drawn[:, patient].astype(float)
        for name, metric in metrics.items():
            draws[name].append(metric(weights))
    return {
        name: _estimate(metric, patient, np.concatenate(draws[name]))
        for name, metric in metrics.items()
    }


def estimate(metric: Metric, patients: np.ndarray, resamples: int = RESAMPLES) -> Estimate:
    """Estimate one metric with its percentile bootstrap interval."""
    return bootstrap({"": metric}, patients, resamples)[""]


def difference(first: Metric, second: Metric) -> Metric:
    """Build the paired difference of two metrics over the same rows."""
    return lambda weights: first(weights) - second(weights)


def on_rows(metric: Metric, rows: np.ndarray) -> Metric:
    """Adapt a metric built on a subset of `rows` to take the weights of all rows."""
    return lambda weights: metric(weights[:, rows])
