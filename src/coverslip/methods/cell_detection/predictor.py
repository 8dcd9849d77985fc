"""Finding and counting the cells of slides, or of their annotated regions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from coverslip.contract.case import Case
from coverslip.contract.dataset import Dataset
from coverslip.contract.overlay import Overlay
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.contract.slide_input import SlideInput
from coverslip.methods.cell_detection.finder import CellFinder, cell_shapes
from coverslip.methods.cell_detection.outcome import CellOutcome
from coverslip.methods.cell_detection.settings import CELLS
from coverslip.methods.cell_detection.task import tally
from coverslip.methods.cell_detection.windows import CLASS, XY, annotated_cells
from coverslip.reports.overlays import cell_map, dotted, side_by_side
from coverslip.reports.sections import Figure


def cells_figure(
    slide: SlideInput, corner: np.ndarray, cells: np.ndarray, classes: Sequence[str]
) -> np.ndarray:
    """Draw the tile at `corner`, beside a copy with a dot on each of some cells that it holds."""
    (pixels,) = slide.read_tiles(corner[None], slide.plan.size0, slide.tile_px)[1]
    xy = (cells[:, XY] - corner) / slide.scale
    inside = ((xy >= 0) & (xy < slide.tile_px)).all(axis=1)
    return side_by_side(dotted(pixels, xy[inside], cells[inside, CLASS], classes))


class CellPredictor(Predictor[list[np.ndarray]]):
    """Scores a case by the share of its cells in the last class. Details are each slide's cells."""

    def __init__(self, part: Part, outcome: CellOutcome, confidence: float | None) -> None:
        self._finder, self._outcome = CellFinder(part, confidence), outcome

    def predict(self, case: Case) -> Prediction[list[np.ndarray]]:
        found = [
            self._finder.on_slide(slide, slide.plan.coords, slide.plan.size0, case.region)
            for slide in case.slides
        ]
        classes, kinds = self._outcome.classes, np.vstack([each.cells for each in found])[:, CLASS]
        counts = np.bincount(kinds.astype(int), minlength=len(classes)).tolist()
        row = {"score": counts[-1] / len(kinds) if len(kinds) else np.nan, "cells": len(kinds)}
        row |= {f"cells_{name}": count for name, count in zip(classes, counts, strict=True)}
        refusal = "" if len(kinds) else "no cell was found"
        return Prediction(
            row, [each.embeddings for each in found], [each.cells for each in found], refusal
        )

    def overlays(self, case: Case, details: list[np.ndarray]) -> list[Overlay]:
        classes = self._outcome.classes
        return [
            Overlay(
                objects={"detection": cell_shapes(cells, classes)},
                pictures={"cells": cell_map(slide.plan, cells[:, XY], cells[:, CLASS], classes)},
            )
            for slide, cells in zip(case.slides, details, strict=True)
        ]

    def explain(self, case: Case, details: list[np.ndarray]) -> list[Figure]:
        """Show the tile that holds the most cells."""
        (slide,), (cells,) = case.slides, details
        nearest = KDTree(slide.plan.coords + slide.plan.size0 / 2).query(cells[:, XY])[1]
        corner = slide.plan.coords[np.bincount(nearest, minlength=1).argmax()]
        return [
            Figure(cells_figure(slide, corner, cells, self._outcome.classes), f"Slide {slide.id}")
        ]

    def diagnostics(
        self, case: Case, details: list[np.ndarray], annotations: Sequence[pd.DataFrame | None]
    ) -> dict[str, int]:
        (slide,), (cells,), (shapes,) = case.slides, details, annotations
        marked = annotated_cells(shapes, self._outcome.classes)
        reach = self._outcome.match_um / slide.plan.slide_mpp
        return tally(cells, marked, self._outcome.classes, reach)

    def reference_embeddings(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        return self._finder.reference_embeddings(data.patch_set(CELLS))
