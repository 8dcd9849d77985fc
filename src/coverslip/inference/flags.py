"""What a person should look at before relying on a score."""

from collections.abc import Sequence

import numpy as np

from coverslip.contract.case import Case
from coverslip.contract.overlay import Overlay, grid_of
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.slides.source import SlideError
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


def odd_share(novelties: np.ndarray) -> float:
    """Give the share of a slide's tiles that are unfamiliar, or 0 if it is too small to flag."""
    share = float(np.mean(novelties > max(_OVER_LIMIT, _OVER_MEDIAN * np.median(novelties))))
    return share if share >= _FLAGGED_SHARE else 0.0


def _place(slide: SlideInput, tile: int) -> str:
    """Say where a tile of a bag is, in QuPath's pixels, if the bag records that."""
    try:
        grid = grid_of(slide, Overlay())
    except SlideError:
        return ""
    x, y = grid.coords[tile] - grid.bounds[:2] + grid.size0 // 2
    return f", most of all at x {x}, y {y}"


def _oddity(model: SavedModel, slide: SlideInput, embeddings: np.ndarray) -> list[str]:
    judged = None
    if model.tile_reference and slide.bag:
        judged = subsample(len(bag := slide.features()), _MOST_JUDGED)
        novelties = novelty(model.tile_reference, bag[judged])
    else:
        novelties = model.novelty(embeddings)
    if not (share := odd_share(novelties)):
        return []
    place = "" if judged is None else _place(slide, judged[novelties.argmax()])
    return [f"{share:.0%} of the tiles are unfamiliar{place}"]


def local_oddities(model: SavedModel, case: Case, embeddings: Sequence[np.ndarray]) -> list[str]:
    """Flag slides of which a part is unlike both the training data and the rest of the slide.

    Such tiles stay in the score, because a rare tumour is unfamiliar too.
    """
    return [
        flag
        for slide, own in zip(case.slides, embeddings, strict=False)
        for flag in _named(case, slide, _oddity(model, slide, own))
    ]
