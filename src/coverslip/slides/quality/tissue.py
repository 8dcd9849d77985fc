"""The mask of an overview: glass, tissue and each artefact that shows at low power.

Thresholds are fixed optical densities against the slide's own glass. An adaptive threshold such
as Otsu's splits a slide into its strong and its pale tissue, and so loses negative IHC.
"""

from collections.abc import Collection

import numpy as np

from coverslip.slides.quality.classes import Kind
from coverslip.slides.quality.folds import find_folds
from coverslip.slides.quality.morphology import (
    closed,
    components,
    dilated,
    distance_to,
    grown,
    opened,
    resized,
    without_holes,
    without_specks,
)
from coverslip.slides.quality.mounting import find_bubbles, find_edges, grey_lines, is_straight
from coverslip.slides.quality.overview import Overview
from coverslip.slides.quality.pen import black_marks, coloured_marks

_SPECK_UM2 = 2_000
_HOLE_UM2 = 10_000
_FAINT_UM = 400
_MOST_SEARCHED_PX = 4_000_000  # for artefacts, which are large


def _tissue(view: Overview, clear: np.ndarray) -> np.ndarray:
    """Find tissue among the `clear` pixels."""
    # DAB over haematoxylin can be as grey as a shadow, but a shadow is smooth and pale.
    grey = (view.density > 0.1) & (view.roughness > 16) | (view.density > 0.7)
    tissue = (view.stained | opened(grey & clear, 7)) & clear
    if not view.is_h_and_e:
        # A faint counterstain is nearly grey too.
        pale = opened((view.density > 0.12) & (view.chroma > 0.015) & clear, 5)
        tissue |= grown(opened(tissue, 7), pale, view.pixels(_FAINT_UM))
    tissue = without_holes(closed(tissue, 3), view.area(_HOLE_UM2)) & clear
    return without_specks(tissue, view.area(_SPECK_UM2))


def _marks_on_glass(view: Overview) -> np.ndarray:
    """Mask what lies on or under the coverslip, over tissue or not."""
    mask, lines, black = np.zeros(view.shape, np.uint8), grey_lines(view), black_marks(view)
    edges = find_edges(view, lines)
    for mark in components(black, 100):
        if is_straight(mark):
            mark.add_to(edges)
    mask[dilated(black | coloured_marks(view), 2)] = Kind.PEN
    mask[dilated(edges, 2)] = Kind.COVERSLIP_EDGE
    mask[dilated(find_bubbles(view, lines), 2)] = Kind.BUBBLE
    return mask


def find_tissue(view: Overview, keep: Collection[Kind] = ()) -> np.ndarray:
    """Give each pixel its `Kind`. Artefacts of the kinds in `keep` are not looked for."""
    coarse = view.within(_MOST_SEARCHED_PX)
    marks = _marks_on_glass(coarse)
    marks[np.isin(marks, list(keep))] = Kind.GLASS
    mask = resized(marks, view.shape)
    tissue = _tissue(view, mask == Kind.GLASS)
    mask[tissue] = Kind.TISSUE
    if Kind.FOLD not in keep:
        folds = dilated(find_folds(coarse, resized(tissue, coarse.shape)), 1)
        mask[resized(folds, view.shape) & tissue] = Kind.FOLD
    return mask


def whole_section(view: Overview, mask: np.ndarray) -> np.ndarray:
    """Find where there is tissue, usable or not. Under a mark it is whatever lies nearest."""
    section = (mask == Kind.TISSUE) | (mask == Kind.FOLD) | (mask == Kind.BLUR)
    section |= (mask == Kind.BUBBLE) & view.stained
    if (hidden := (mask == Kind.PEN) | (mask == Kind.COVERSLIP_EDGE)).any():
        section |= hidden & (distance_to(section) < distance_to(mask == Kind.GLASS))
    return section
