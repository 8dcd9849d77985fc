"""What a person should look at before relying on a score."""

from collections.abc import Sequence

import numpy as np

from coverslip.contract.case import Case
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.stats.novelty import novelty
from coverslip.training.saved_model import SavedModel

_MOST_JUDGED = 2000  # tiles of a slide
_OVER_LIMIT, _OVER_MEDIAN, _FLAGGED_SHARE = 1.5, 2.0, 0.01


def _named(case: Case, slide: SlideInput, flags: Sequence[str]) -> list[str]:
    return [f"{slide.id}: {flag}" if len(case.slides) > 1 else flag for flag in flags]


def quality_flags(case: Case) -> tuple[list[str], float | None]:
    """List what quality control found, and give the share of tissue lost on the worst slide."""
    known = [(slide, quality) for slide in case.slides if (quality := slide.job.quality())]
    flags = [flag for slide, quality in known for flag in _named(case, slide, quality.flags)]
    return flags, max((quality.tissue_lost for _, quality in known), default=None)


def _tile_novelties(model: SavedModel, slide: SlideInput, embeddings: np.ndarray) -> np.ndarray:
    if model.tile_reference and slide.bag:
        bag = slide.features()
        return novelty(model.tile_reference, bag[subsample(len(bag), _MOST_JUDGED)])
    return model.novelty(embeddings)


def local_oddities(model: SavedModel, case: Case, embeddings: Sequence[np.ndarray]) -> list[str]:
    """Flag slides of which a part is unlike both the training data and the rest of the slide.

    Such tiles stay in the score, because a rare tumour is unfamiliar too.
    """
    flags = []
    for slide, own in zip(case.slides, embeddings, strict=False):
        distances = _tile_novelties(model, slide, own)
        odd = distances > max(_OVER_LIMIT, _OVER_MEDIAN * np.median(distances))
        if odd.mean() >= _FLAGGED_SHARE:
            flags += _named(case, slide, [f"{odd.mean():.0%} of the tiles are unfamiliar"])
    return flags
