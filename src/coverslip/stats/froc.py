"""Free-response ROC (FROC): lesion sensitivity against false positives per slide."""

from collections.abc import Sequence

import numpy as np

from coverslip.stats.metrics import BoundedMetric, Metric, ratio

FALSE_POSITIVES = (0.25, 0.5, 1, 2, 4, 8)
Scores = Sequence[Sequence[float]]  # for each slide


def froc_curve(lesions: Scores, false: Scores) -> Metric:
    """Build the FROC curve: sensitivities (resamples, 6), interpolated at `FALSE_POSITIVES`.

    `lesions` has each lesion's best score, 0 if it was missed, and `false` each false peak's.
    """
    thresholds = np.unique(
        [score for side in (lesions, false) for scores in side for score in scores if score > 0]
    )
    kept = np.unique(np.linspace(0, len(thresholds) - 1, min(len(thresholds), 2000)).astype(int))
    thresholds = np.r_[np.inf, thresholds[kept][::-1]]
    hits, false_hits = (
        np.array([len(scores) - np.searchsorted(np.sort(scores), thresholds) for scores in side])
        for side in (lesions, false)
    )
    counts = np.array([len(scores) for scores in lesions])

    def curve(weights: np.ndarray) -> np.ndarray:
        rates, found = weights @ false_hits / weights.sum(axis=1)[:, None], weights @ hits
        interpolated = np.array(
            [np.interp(FALSE_POSITIVES, *pair) for pair in zip(rates, found, strict=True)]
        )
        return ratio(interpolated, np.broadcast_to((weights @ counts)[:, None], interpolated.shape))

    return curve


def froc_score(lesions: Scores, false: Scores) -> Metric:
    """Build the FROC score: the mean of the sensitivities of `froc_curve`."""
    curve = froc_curve(lesions, false)
    return BoundedMetric(
        lambda weights: curve(weights).mean(axis=1), [np.array([len(own) > 0 for own in lesions])]
    )
