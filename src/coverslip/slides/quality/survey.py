"""Looking over a whole slide, before any tile is cut."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from coverslip.slides.quality.classes import ARTEFACTS, Kind
from coverslip.slides.quality.focus import Focus
from coverslip.slides.quality.morphology import Component, dilated, resized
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
        coarse: The same again, small enough to compare its pieces.
        downsample: Level-0 pixels to one of the masks'.
        mask: Each pixel's `Kind`.
        specimen: Where the patient's tissue is, usable or not.
        quality: What was found of controls and repeated sections.
    """

    picture: np.ndarray
    view: Overview
    coarse: Overview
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


def _outlines(pieces: list[Component], scale: float, slide: Slide) -> tuple[Outline, ...]:
    """Trace pieces in level-0 pixels, of which `scale` make one of theirs."""
    traced = []
    for piece in pieces:
        pixels = piece.pixels.view(np.uint8)
        outer = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        corners = cv2.approxPolyDP(max(outer, key=cv2.contourArea), 1, True)[:, 0]
        origin = np.array([piece.window[1].start, piece.window[0].start]) + 0.5
        points = np.rint((corners + origin) * scale + slide.bounds[:2]).astype(int)
        traced.append(tuple((x, y) for x, y in points.tolist()))
    return tuple(traced)


def _pieces(found: Survey) -> tuple[list[Component], Overview, float]:
    """Give the specimen's pieces, the coarser view that they are of, and its downsample."""
    view = found.coarse
    scale = found.downsample * found.view.shape[1] / view.shape[1]
    return find_pieces(view, resized(found.specimen, view.shape)), view, scale


def _with_controls(found: Survey, slide: Slide, leave_out: bool) -> Survey:
    """Add the pieces that may be controls. Without `leave_out`, even a likely one is kept."""
    pieces, view, scale = _pieces(found)
    likely, possible = find_controls(view, pieces)
    if not leave_out:
        likely, possible = [], likely + possible
    control = view.empty()
    for piece in likely:
        piece.add_to(control)
    control = resized(dilated(control, 1), found.mask.shape) & found.specimen
    mask = np.where(control, np.uint8(Kind.CONTROL), found.mask)
    quality = Quality(
        control_mm2=round(np.count_nonzero(mask == Kind.CONTROL) * found.pixel_mm2, 4),
        possible_controls=_outlines(possible, scale, slide),
    )
    return replace(found, mask=mask, specimen=found.specimen & ~control, quality=quality)


def _with_repeats(found: Survey, slide: Slide) -> Survey:
    pieces, view, scale = _pieces(found)
    repeats = tuple(_outlines(group, scale, slide) for group in find_repeats(view, pieces))
    return replace(found, quality=found.quality.model_copy(update={"repeats": repeats}))


def survey(slide: Slide, tiling: Tiling, readers: int = 1) -> Survey:
    """Find a slide's tissue, artefacts, controls and repeated sections."""
    picture, view, downsample = _read_overview(slide, tiling.icc, readers)
    keep = {kind for kind in Kind if kind.name.lower() in tiling.keep}
    mask = find_tissue(view, keep)
    focus = Focus(slide, mask != Kind.GLASS, downsample, tiling.mpp, readers)
    if Kind.BLUR not in keep:
        mask[focus.blurred(mask == Kind.TISSUE)] = Kind.BLUR
    section = whole_section(view, mask)
    if (ink := mask == Kind.PEN).any():
        section |= focus.showing_tissue(ink)
    found = Survey(
        picture, view, view.within(_MOST_COMPARED_PX), downsample, mask, section, Quality()
    )
    if Kind.CONTROL in keep:
        return _with_repeats(found, slide)
    return _with_repeats(_with_controls(found, slide, leave_out=True), slide)


def as_outlined(found: Survey, slide: Slide, mask: np.ndarray) -> Survey:
    """Take a reviewer's word for each pixel's `Kind`. The tissue's pieces are compared again."""
    section = found.specimen | (found.mask == Kind.CONTROL)
    specimen = (mask == Kind.TISSUE) | (np.isin(mask, ARTEFACTS) & section)
    found = replace(found, mask=mask, specimen=specimen, quality=Quality())
    return _with_repeats(_with_controls(found, slide, leave_out=False), slide)
