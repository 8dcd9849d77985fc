"""Free-response ROC: the share of lesions found, against false positives for each slide."""

from collections.abc import Sequence

import numpy as np

from coverslip.stats.metrics import BoundedMetric, Metric, ratio

FALSE_POSITIVES = (0.25, 0.5, 1, 2, 4, 8)
Scores = Sequence[Sequence[float]]  # for each slide


def froc_curve(lesions: Scores, false: Scores) -> Metric:
    """Sensitivities (resamples, 6), interpolated at `FALSE_POSITIVES`.

    `lesions` has each lesion's best score, 0 if it was missed, and `false` each false peak's.
    """
    levels = np.unique(
        [score for side in (lesions, false) for own in side for score in own if score > 0]
    )
    levels = np.r_[
        np.inf,
        levels[np.unique(np.linspace(0, len(levels) - 1, min(len(levels), 2000)).astype(int))][
            ::-1
        ],
    ]
    hits, alarms = (
        np.array([len(own) - np.searchsorted(np.sort(own), levels) for own in side])
        for side in (lesions, false)
    )
    counts = np.array([len(own) for own in lesions])

    def curve(weights: np.ndarray) -> np.ndarray:
        rates, found = weights @ alarms / weights.sum(axis=1)[:, None], weights @ hits
        at = np.array(
            [np.interp(FALSE_POSITIVES, *pair) for pair in zip(rates, found, strict=True)]
        )
        return ratio(at, np.broadcast_to((weights @ counts)[:, None], at.shape))

    return curve


def froc_score(lesions: Scores, false: Scores) -> Metric:
    """The mean of `froc_curve`."""
    curve = froc_curve(lesions, false)
    return BoundedMetric(
        lambda weights: curve(weights).mean(axis=1), [np.array([len(own) > 0 for own in lesions])]
    )
