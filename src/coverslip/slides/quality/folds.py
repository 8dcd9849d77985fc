"""Finding folds: bands where the section lies on itself, so that every stain is denser."""

import cv2
import numpy as np

from coverslip.slides.quality.morphology import (
    Component,
    closed,
    components,
    dilated,
    distance_to,
    opened,
)
from coverslip.slides.quality.overview import Overview
from coverslip.slides.quality.ridges import find_ridges

_WIDEST_UM = 480
_WIDEST_CUT_OFF_UM = 130  # of a band whose length the border of the scan hides
_STRAIGHT_UM = 480
_STRAIGHT_OF_ANY_COLOUR_UM = 1200  # a band of epithelium is seldom straight for so long
_BROAD_UM = 330
_SMALLEST_UM2 = 4_000
_FLANK_UM = 40
_DENSER = 1.55
_SAME_COLOUR = 0.994  # epithelium beside stroma is under this


def _dense_bands(view: Overview, tissue: np.ndarray) -> np.ndarray:
    """Find narrow areas that are much denser than the tissue on both sides."""
    density = cv2.medianBlur(view.density, 5)
    side = round(view.pixels(_WIDEST_UM)) | 1
    # Glass counts as dense, so that epithelium along the edge of a section is no band.
    filled = np.where(tissue, density, np.float32(9))
    around = cv2.morphologyEx(filled, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    peak = cv2.dilate(density, np.ones((side // 4 | 1,) * 2, np.uint8))
    dense = density > np.maximum(_DENSER * around + 0.1, 0.6 * around + 0.4 * peak)
    return closed(opened(tissue & dense, 3), 3)


def _against_flanks(
    band: Component, view: Overview, tissue: np.ndarray, quantile: float
) -> tuple[float, float, bool]:
    """Compare a band with a quantile of the tissue beside it.

    Returns its density, how many times denser it is, and whether the two have the same colour.
    """
    near = dilated(band.pixels, max(3, view.pixels(_FLANK_UM))) & ~dilated(band.pixels, 1)
    flank, core = near & tissue[band.window], band.depth > band.width / 5
    if flank.sum() < max(1, 0.6 * near.sum()):
        return 0, 0, False
    inside, beside = (
        np.array([np.median(channel[band.window][where]) for channel in view.channels])
        for where in (core, flank)
    )
    alike = inside @ beside > _SAME_COLOUR * np.linalg.norm(inside) * np.linalg.norm(beside)
    around = max(0.1, float(np.quantile(view.density[band.window][flank], quantile)))
    return inside.mean(), inside.mean() / around, alike


def _is_dark_fold(band: Component, view: Overview, tissue: np.ndarray) -> bool:
    # A band that curls round is a node's cortex or a follicle's mantle.
    long = band.elongation >= 2.5 and max(band.extent) >= 0.75 * band.area / band.width
    cut_off = band.borders > 0 and band.width <= view.pixels(_WIDEST_CUT_OFF_UM)
    if not (long or cut_off):
        return False
    density, times, alike = _against_flanks(band, view, tissue, 0.5)
    return alike and (
        (long and density > 1 and times > 1.75) or (density > 0.65 and times > 2.3 and cut_off)
    )


def _bulges(ridge: Component, view: Overview) -> bool:
    """Tell whether a ridge is the middle of something broad, such as a row of lymph nodes."""
    rows, columns = (
        slice(max(0, side.start - round(ridge.width)), side.stop + round(ridge.width))
        for side in ridge.window
    )
    inside, around = np.median(ridge.of(view.density)), view.density[rows, columns]
    dense = around > (inside + np.quantile(around, 0.25)) / 2
    return 2 * distance_to(~closed(dense, 3)).max() > max(ridge.extent) / 3.6


def _is_straight_fold(ridge: Component, view: Overview, tissue: np.ndarray) -> bool:
    if ridge.width > view.pixels(_BROAD_UM) and _bulges(ridge, view):
        return False
    density, times, alike = _against_flanks(ridge, view, tissue, 0.75)
    in_fat = view.is_h_and_e and density / max(times, 1) < 0.28
    # Colours shift where very little light gets through. Translucent violet pen is found so too.
    dark = (density > 0.95 and times > 2.6) or (density > 1.35 and times > 1.8)
    length, breadth = max(ridge.extent), min(ridge.extent)
    least = view.pixels(_STRAIGHT_UM if alike else _STRAIGHT_OF_ANY_COLOUR_UM)
    ruled = length > max(least, 3.5 * breadth) and times > 1.4
    return dark or (not in_fat and (ruled or (alike and 1.6 < times < 3.5)))


def find_folds(view: Overview, tissue: np.ndarray) -> np.ndarray:
    """Find long, dense bands that have the colour of the tissue beside them.

    A dark band may bend. A paler one must be straight, or it could be a vessel or a septum.
    """
    found, smallest = view.empty(), max(30, view.area(_SMALLEST_UM2))
    for search, is_fold in ((_dense_bands, _is_dark_fold), (find_ridges, _is_straight_fold)):
        for band in components(search(view, tissue), smallest, margin=8):
            if is_fold(band, view, tissue):
                band.add_to(found)
    return found
