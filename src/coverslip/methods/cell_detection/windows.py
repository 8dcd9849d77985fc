"""Windows of pixels for a detector. Each owns the cells in its core; its margin gives context."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely

from coverslip.contract.patch_set import Patches, PatchSet
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.slides.shapes import REGION, area_of, centres, grid_over, paint

MARGIN_PX = 32
# The columns of an array of cells, in pixels. A point label has no size.
XY, BOX, CLASS = slice(0, 2), slice(2, 4), 4


def in_core(xy: np.ndarray, window_px: int, slack_px: float = 0) -> np.ndarray:
    """Mark the points, in a window's pixels, that lie in its core."""
    inside = (xy >= MARGIN_PX - slack_px) & (xy < window_px - MARGIN_PX + slack_px)
    return inside[:, 0] & inside[:, 1]


def annotated_cells(shapes: pd.DataFrame, classes: Sequence[str]) -> np.ndarray:
    """List the cells that are marked within a slide's annotated regions, in level-0 pixels."""
    marked = shapes[shapes["label"].isin(classes)]
    middles, edges = centres(marked["shape"].to_numpy()), shapely.bounds(marked["shape"].to_numpy())
    labels = marked["label"].map({name: k for k, name in enumerate(classes)})
    cells = np.column_stack([middles, edges[:, 2:] - edges[:, :2], labels]).astype(float)
    return cells[shapely.intersects_xy(area_of(shapes, [REGION]), *middles.T)]


def extract_regions(
    slide: SlideInput, shapes: pd.DataFrame | None, classes: Sequence[str], most: int
) -> Patches:
    """Cut up to `most` windows over the regions in which cells were marked.

    `origins` places each in the slide, in a tile's pixels, and `valid` is where it was annotated.
    The label `cells` holds all marked cells, in the same frame as `origins`.
    """
    if shapes is None:
        return Patches()
    area, scale, side = area_of(shapes, [REGION]), slide.scale, slide.tile_px + 2 * MARGIN_PX
    cores = grid_over(area, slide.tile_px * scale)
    corners = np.rint(cores[subsample(len(cores), most)] - MARGIN_PX * scale)
    kept, pixels = slide.read_tiles(corners, round(side * scale), side)
    valid = [np.packbits(paint(area, corner, scale, side), axis=1) for corner in corners[kept]]
    return Patches(
        {"pixels": pixels, "origins": corners[kept] / scale, "valid": np.array(valid, np.uint8)},
        {"cells": annotated_cells(shapes, classes) / (*[scale] * 4, 1)},
    )


def valid_mask(windows: PatchSet, index: int) -> np.ndarray:
    """Unpack a window's mask: 1 where it was annotated, and 0 elsewhere."""
    return np.unpackbits(windows.of_patch("valid", index), axis=1)


def marked_cells(windows: PatchSet) -> list[np.ndarray]:
    """List the marked cells in each window, in the window's pixels."""
    found = []
    for slide in np.unique(windows.slide):
        cells, side = windows.labels_of_slide("cells", slide), len(windows[windows.starts[slide]])
        cells = cells[np.argsort(cells[:, 1], kind="stable")]
        for origin in windows.of_slide("origins", slide):
            first, last = np.searchsorted(cells[:, 1], [origin[1], origin[1] + side])
            band = cells[first:last] - (*origin, 0, 0, 0)
            found.append(band[(band[:, 0] >= 0) & (band[:, 0] < side)])
    return found
