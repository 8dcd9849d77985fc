"""Judging a pre-screen, which rules some patients out and refers the rest for the real test."""

import numpy as np

from coverslip.stats.intervals import bootstrap
from coverslip.stats.metrics import Metric, proportion

_SHOWN = {
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ruled_out": "share ruled out",
    "negative_precision": "NPV",
}


def screening_metrics(positive: np.ndarray, ruled_out: np.ndarray) -> dict[str, Metric]:
    """Build the proportions that describe a pre-screen, from two masks over the same rows."""
    return {
        "sensitivity": proportion(~ruled_out, positive),
        "specificity": proportion(ruled_out, ~positive),
        "ruled_out": proportion(ruled_out),
        "negative_precision": proportion(~positive, ruled_out),
        "positive_precision": proportion(positive, ~ruled_out),
    }


def screening_results(
    positive: np.ndarray, ruled_out: np.ndarray, patients: np.ndarray
) -> dict[str, str]:
    """Give the main `screening_metrics` with their intervals, as text for readers."""
    metrics = screening_metrics(positive, ruled_out)
    found = bootstrap({title: metrics[key] for key, title in _SHOWN.items()}, patients)
    return {title: str(value) for title, value in found.items()}
