"""Windows of pixels for a detector. Each owns the cells in its core; its margin gives context."""

from collections.abc import Sequence

import numpy as np
import shapely

from coverslip.contract.patch_set import PatchSet
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.slides.shapes import REGION, area_of, centres, grid_over, paint

MARGIN_PX = 32
# The columns of an array of cells, in pixels. A point label has no size.
XY, BOX, CLASS = slice(0, 2), slice(2, 4), 4


def in_core(xy: np.ndarray, window_px: int, slack_px: float = 0) -> np.ndarray:
    """Which points, in a window's own pixels, it owns."""
    inside = (xy >= MARGIN_PX - slack_px) & (xy < window_px - MARGIN_PX + slack_px)
    return inside[:, 0] & inside[:, 1]


def extract_regions(slide: SlideInput, classes: Sequence[str], most: int) -> dict[str, np.ndarray]:
    """Windows over the regions in which cells were marked.

    `origins` places each in the slide, in a tile's pixels. `valid` is where it was annotated, and
    `truth_cells` holds all marked cells that lie there, in the slide's frame.
    """
    if slide.shapes is None:
        return {}
    area, scale, side = area_of(slide.shapes, [REGION]), slide.scale, slide.tile_px + 2 * MARGIN_PX
    cores = grid_over(area, slide.tile_px * scale)
    corners = np.rint(cores[subsample(len(cores), most)] - MARGIN_PX * scale)
    kept, pixels = slide.cut(corners, round(side * scale), side)
    marked = slide.shapes[slide.shapes["label"].isin(classes)]
    shapes = marked["shape"].to_numpy()
    middles, edges = centres(shapes), shapely.bounds(shapes)
    labels = marked["label"].map({name: k for k, name in enumerate(classes)})
    cells = np.column_stack([middles / scale, (edges[:, 2:] - edges[:, :2]) / scale, labels])
    valid = [np.packbits(paint(area, corner, scale, side), axis=1) for corner in corners[kept]]
    return {
        "pixels": pixels,
        "origins": corners[kept] / scale,
        "valid": np.array(valid, np.uint8),
        "truth_cells": cells[shapely.intersects_xy(area, *middles.T)].astype(float),
    }


def valid_mask(windows: PatchSet, index: int) -> np.ndarray:
    """Where a window was annotated, as 0 or 1."""
    return np.unpackbits(windows.of_patch("valid", index), axis=1)


def marked_cells(windows: PatchSet) -> list[np.ndarray]:
    """For each window, the marked cells that it shows, in its own pixels."""
    found = []
    for slide in np.unique(windows.slide):
        cells, side = windows.of_slide("truth_cells", slide), len(windows[windows.starts[slide]])
        cells = cells[np.argsort(cells[:, 1], kind="stable")]
        for origin in windows.of_slide("origins", slide):
            first, last = np.searchsorted(cells[:, 1], [origin[1], origin[1] + side])
            own = cells[first:last] - (*origin, 0, 0, 0)
            found.append(own[(own[:, 0] >= 0) & (own[:, 0] < side)])
    return found
