"""Picking and showing the tiles of a patient that rank highest."""

import math
from collections.abc import Iterator

import numpy as np

from coverslip.contract.case import Case
from coverslip.contract.overlay import by_slide, grid_of
from coverslip.contract.slide_input import SlideInput
from coverslip.reports.overlays import side_by_side
from coverslip.reports.sections import Figure

_TILES_SHOWN, _SHOWN_PX = 6, 150


def top_tiles(
    case: Case, values: np.ndarray, share: float, fewest: int = 1
) -> Iterator[tuple[SlideInput, np.ndarray, int]]:
    """Yield each slide, with the corners and the side of its tiles among the patient's top ones."""
    rank = np.argsort(np.argsort(-values, kind="stable"))
    count = max(fewest, math.ceil(share * len(rank)))
    for slide, overlay in zip(case.slides, by_slide({"rank": rank}, case.slides), strict=True):
        grid = grid_of(slide, overlay)
        yield slide, grid.coords[overlay.tiles["rank"] < count], grid.size0


def top_tiles_figure(case: Case, values: np.ndarray, caption: str) -> Figure:
    """Show the tiles with the highest `values`. It needs the slides themselves."""
    found = top_tiles(case, values, 0, _TILES_SHOWN)
    tiles = [t for slide, at, size0 in found for t in slide.read_tiles(at, size0, _SHOWN_PX)[1]]
    return Figure(side_by_side(tiles), caption)
