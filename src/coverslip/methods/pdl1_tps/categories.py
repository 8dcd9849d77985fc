"""Labelled tiles for the classifiers. A tile's class follows from the cells marked in it."""

import cv2
import numpy as np

from coverslip.contract.dataset import Dataset
from coverslip.methods.cell_detection.settings import CELLS
from coverslip.methods.cell_detection.windows import CLASS, MARGIN_PX, XY, marked_cells, valid_mask
from coverslip.methods.pdl1_tps.settings import CLASSIFIERS, Pdl1Settings, classifier_px
from coverslip.methods.tile_label.train import Examples

NEGATIVE, POSITIVE, IMMUNE, OTHER = range(4)
_ANNOTATED = 0.9  # of a tile's area


def roles(settings: Pdl1Settings) -> np.ndarray:
    """Give each cell class's role: `NEGATIVE`, `POSITIVE`, `IMMUNE` or `OTHER`."""
    kinds = (settings.negative, settings.positive, settings.immune, settings.other)
    return np.repeat(np.arange(4), list(map(len, kinds)))


def category(part: str, present: np.ndarray) -> int | None:
    """Label a tile for one classifier from the roles in it; None if that classifier skips it.

    Positive tumour among stained immune cells is ordinary tumour, so the filter leaves it alone.
    """
    tumour = present[NEGATIVE] or present[POSITIVE]
    if part == "tumour_tiles":
        return int(tumour)
    if part == "immune_filter":
        return int(present[IMMUNE] and not present[POSITIVE]) if tumour else None
    return 3 if present[POSITIVE] else 2 if present[IMMUNE] else int(tumour)


def examples(part: str, data: Dataset, settings: Pdl1Settings) -> Examples:
    """Gather one classifier's labelled, overlapping tiles from the annotated regions."""
    windows, role, found = data.patch_set(CELLS), roles(settings), []
    side = classifier_px(part, data.tiling.tile_px)
    starts = range(0, data.tiling.tile_px + 2 * MARGIN_PX - side + 1, MARGIN_PX)
    for row, cells in enumerate(marked_cells(windows)):
        area = cv2.integral(valid_mask(windows, row))
        for x, y in ((x, y) for y in starts for x in starts):
            annotated = (
                area[y + side, x + side] - area[y, x + side] - area[y + side, x] + area[y, x]
            )
            inside = ((cells[:, XY] >= (x, y)) & (cells[:, XY] < (x + side, y + side))).all(axis=1)
            label = category(
                part, np.bincount(role[cells[inside, CLASS].astype(int)], minlength=4) > 0
            )
            if annotated >= _ANNOTATED * side**2 and label is not None:
                found.append((row, x, y, label))
    rows, xs, ys, labels = np.array(found, int).reshape(-1, 4).T

    def tile(index: int) -> np.ndarray:
        return windows[rows[index]][ys[index] :, xs[index] :][:side, :side]

    return Examples(CLASSIFIERS[part], labels, windows.patients[rows], tile, side)
