"""The cells in each patient's top tiles, from a reused detector or from imported detections."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from coverslip.contract.parts import Part
from coverslip.contract.slide_input import SlideInput
from coverslip.methods.cell_detection.finder import CellFinder
from coverslip.methods.cell_detection.windows import CLASS, XY
from coverslip.methods.multimodal_survival.settings import CellSettings
from coverslip.slides.shapes import centres

KINDS = ("lymphocyte", "tumour", "other")


class CellCounter:
    """Finds a slide's cells: in its imported detections if it has any, or else by the detector."""

    def __init__(self, detector: Part, settings: CellSettings) -> None:
        self._detector, self._settings = detector, settings

    @cached_property
    def _finder(self) -> CellFinder:
        return CellFinder(self._detector)

    def cells(
        self, slide: SlideInput, imported: pd.DataFrame | None, corners: np.ndarray, size0: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Give the positions and `KINDS` of the cells in and around some tiles, if available."""
        if imported is not None:
            marked = imported[
                imported["label"].isin([self._settings.lymphocyte, self._settings.tumour, "other"])
            ]
            xy, names = centres(marked["shape"]), marked["label"].to_numpy()
        elif self._detector.arrays:
            found = self._finder.on_slide(slide, corners, size0).cells
            xy = found[:, XY]
            names = np.array(self._detector.info["names"])[found[:, CLASS].astype(int)]
        else:
            return None
        return xy, np.select(
            [names == self._settings.lymphocyte, names == self._settings.tumour], [0, 1], 2
        )


def per_tile(xy: np.ndarray, kinds: np.ndarray, corners: np.ndarray, size0: int) -> np.ndarray:
    """Count each kind of cell in each tile, as an array (tiles, 3)."""
    inside = KDTree(xy).query_ball_point(corners + size0 / 2, size0 / 2 - 1e-6, p=np.inf)
    return np.array([np.bincount(kinds[rows], minlength=3) for rows in inside]).reshape(-1, 3)


def composition(counts: np.ndarray, settings: CellSettings) -> pd.Series:
    """Compute a patient's cell fractions, and the TIL rule at 1, 0.5 and 1.5 times its counts."""
    total, tested = max(counts.sum(), 1), np.column_stack([counts.sum(axis=1), counts[:, :2]])
    passes = np.greater_equal if settings.inclusive else np.greater
    rules = {"TIL tiles": 1, "TIL tiles, at half the counts": 0.5, "TIL tiles, at 1.5 times": 1.5}
    return pd.Series(
        {
            "Lymphocyte fraction": counts[:, 0].sum() / total if counts.any() else np.nan,
            "Tumour-cell fraction": counts[:, 1].sum() / total if counts.any() else np.nan,
            **{
                name: passes(tested, k * np.array(settings.til)).all(axis=1).mean()
                for name, k in rules.items()
            },
        }
    )
