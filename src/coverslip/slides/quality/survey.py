"""Looking over a whole slide, before any tile is cut."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from coverslip.slides.quality.classes import Kind, is_left_out
from coverslip.slides.quality.focus import find_blur
from coverslip.slides.quality.morphology import Component, resized
from coverslip.slides.quality.overview import MASK_MPP, Overview
from coverslip.slides.quality.pieces import find_controls, find_pieces, find_repeats
from coverslip.slides.quality.summary import Outline, Quality
from coverslip.slides.quality.tissue import find_tissue, whole_section
from coverslip.slides.settings import Tiling
from coverslip.slides.slide import Slide
from coverslip.slides.source import SlideError

THUMBNAIL_PX = 1024
_MAX_MASK_PX, _MOST_COMPARED_PX = 16_000_000, 1_000_000
_DARK = 30  # of 255, in a pixel's darkest channel


@dataclass(frozen=True)
class Survey:
    """A slide's picture and masks, which start at the corner of its scanned area.

    Attributes:
        picture: The slide in RGB, at least as finely as the masks.
        view: The same at the masks' size, as optical density.
        downsample: Level-0 pixels to one of the masks'.
        mask: Each pixel's `Kind`.
        specimen: Where the patient's tissue is, usable or not.
        quality: What was found of controls and repeated sections.
    """

    picture: np.ndarray
    view: Overview
    downsample: int
    mask: np.ndarray
    specimen: np.ndarray
    quality: Quality

    @property
    def tissue(self) -> np.ndarray:
        return self.mask == Kind.TISSUE

    @property
    def pixel_mm2(self) -> float:
        return (self.view.mpp / 1000) ** 2


def _read_overview(slide: Slide, icc: bool, readers: int) -> tuple[np.ndarray, Overview, int]:
    _, _, width, height = slide.bounds
    wanted = max(MASK_MPP / slide.mpp, math.sqrt(width * height / _MAX_MASK_PX), 1)
    # A small slide is read more finely than its mask needs, for a picture worth looking at.
    finer = int(min(wanted, 4, max(1, THUMBNAIL_PX * wanted / max(width, height))))
    picture = slide.overview(round(wanted / finer), icc, readers)
    if np.quantile(picture[::4, ::4].min(axis=2), 0.99) < _DARK:
        raise SlideError(
            f"{slide.name}: it is dark all over, as a fluorescence or unlit scan is."
            " Coverslip reads brightfield slides; take it out of the folder."
        )
    downsample = round(wanted / finer) * finer
    padding = [(0, -side % finer) for side in picture.shape[:2]]
    padded = np.pad(picture, [*padding, (0, 0)], mode="edge")
    coarse = cv2.resize(padded, None, fx=1 / finer, fy=1 / finer, interpolation=cv2.INTER_AREA)
    return picture, Overview(coarse, slide.mpp * downsample), downsample


def _outline(piece: Component, scale: float, slide: Slide) -> Outline:
    pixels = piece.pixels.view(np.uint8)
    outer = max(cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
    corner = np.array([piece.window[1].start, piece.window[0].start]) + 0.5
    points = (cv2.approxPolyDP(outer, 1.5, True)[:, 0] + corner) * scale + slide.bounds[:2]
    return tuple((round(x), round(y)) for x, y in points.tolist())


def _with_pieces(found: Survey, slide: Slide, controls: bool) -> Survey:
    """Add what its separate pieces show: repeated sections and, if wanted, controls."""
    view = found.view.within(_MOST_COMPARED_PX)
    pieces = find_pieces(view, resized(found.specimen, view.shape))
    others = find_controls(view, pieces if controls else [])
    control = resized(others.likely, found.mask.shape) & found.specimen
    scale = found.downsample * found.view.shape[1] / view.shape[1]
    repeats = find_repeats(view, [each for each in pieces if not each.of(others.likely).any()])
    quality = Quality(
        control_mm2=round(control.sum() * found.pixel_mm2, 4),
        possible_control=others.possible,
        repeats=tuple(tuple(_outline(each, scale, slide) for each in group) for group in repeats),
    )
    mask = np.where(control, np.uint8(Kind.CONTROL), found.mask)
    return replace(found, mask=mask, specimen=found.specimen & ~control, quality=quality)


def survey(slide: Slide, tiling: Tiling, readers: int = 1) -> Survey:
    """Find a slide's tissue, artefacts, controls and repeated sections."""
    picture, view, downsample = _read_overview(slide, tiling.icc, readers)
    keep = {kind for kind in Kind if kind.name.lower() in tiling.keep}
    mask = find_tissue(view, keep)
    if Kind.BLUR not in keep:
        mask[find_blur(slide, mask == Kind.TISSUE, downsample, tiling.mpp, readers)] = Kind.BLUR
    found = Survey(picture, view, downsample, mask, whole_section(view, mask), Quality())
    return _with_pieces(found, slide, controls=Kind.CONTROL not in keep)


def as_outlined(found: Survey, slide: Slide, tissue: np.ndarray) -> Survey:
    """Take a reviewer's word for what is tissue. Repeated sections are still reported."""
    mask = np.where(tissue, np.uint8(Kind.TISSUE), found.mask * is_left_out(found.mask))
    return _with_pieces(replace(found, mask=mask, specimen=tissue), slide, controls=False)
