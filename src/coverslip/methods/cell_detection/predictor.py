"""Finding cells in annotated regions, to be set against the truth, and in whole slides."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from coverslip.cohort.outcomes import CellOutcome
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Overlay, Part, Prediction, Predictor, SlideScore
from coverslip.contract.patch_set import PatchSet
from coverslip.contract.slide_input import SlideInput
from coverslip.methods.cell_detection import CELLS
from coverslip.methods.cell_detection.finder import CellFinder, Found, cell_shapes
from coverslip.methods.cell_detection.task import tally
from coverslip.methods.cell_detection.windows import CLASS, XY, in_core
from coverslip.reports.overlays import cell_map, dotted, side_by_side
from coverslip.reports.sections import Figure


def in_regions(finder: CellFinder, windows: PatchSet, slide: int) -> Found:
    """The cells in one slide's stored windows, in a tile's pixels."""
    rows = windows.patches_of(slide)
    origins = windows.of_slide("origins", slide) if rows else np.empty((0, 2))
    found = zip(origins, finder.in_windows(windows, rows), strict=True)
    return finder.stitched(found, len(windows[0]) if rows else 0)


def against_truth(
    found: np.ndarray, windows: PatchSet, slide: int, classes: Sequence[str], reach_px: float
) -> dict[str, int]:
    """`tally` of the cells that lie in the cores of one slide's windows."""
    sides = [found, windows.of_slide("truth_cells", slide) if windows.patches_of(slide) else found]
    if windows.patches_of(slide):
        side, origins = len(windows[0]), windows.of_slide("origins", slide)
        # Origins are rounded, so neighbouring cores may leave a sliver between them.
        sides = [
            c[np.any([in_core(c[:, XY] - o, side, 1) for o in origins], axis=0)] for c in sides
        ]
    return tally(sides[0], sides[1], classes, reach_px)


def counts_of(cells: np.ndarray, classes: Sequence[str]) -> dict[str, int]:
    """How many cells there are of each class."""
    counts = np.bincount(cells[:, CLASS].astype(int), minlength=len(classes)).tolist()
    return {f"cells_{name}": count for name, count in zip(classes, counts, strict=True)}


class CellPredictor(Predictor):
    """A slide's score is the share of its cells that are of the last class."""

    def __init__(self, part: Part, outcome: CellOutcome, confidence: float | None) -> None:
        self._finder, self._classes = CellFinder(part, confidence), outcome.classes
        self._reach_px = outcome.match_um / part.info["mpp"]

    def _row(self, cells: np.ndarray) -> dict[str, float]:
        counts = counts_of(cells, self._classes)
        share = counts[f"cells_{self._classes[-1]}"] / len(cells) if len(cells) else np.nan
        return {"score": share, "cells": len(cells), **counts}

    def predict(self, data: Dataset) -> Prediction:
        windows = data.patch_set(CELLS)
        found = [in_regions(self._finder, windows, slide) for (slide,) in data.slides_of_units()]
        cells, embeddings = zip(*found, strict=True)
        return Prediction(pd.DataFrame(map(self._row, cells)), embeddings, cells)

    def compare(self, prediction: Prediction, data: Dataset) -> pd.DataFrame:
        windows = data.patch_set(CELLS)
        rows = [
            against_truth(cells, windows, slide, self._classes, self._reach_px)
            for cells, (slide,) in zip(prediction.details, data.slides_of_units(), strict=True)
        ]
        return prediction.table.join(pd.DataFrame(rows))

    def familiar(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        return self._finder.familiar(data.patch_set(CELLS))

    def score(self, slides: list[SlideInput]) -> SlideScore:
        found = [self._finder.on_slide(s, s.plan.coords, s.plan.size0) for s in slides]
        overlays = [
            Overlay(
                objects={"detection": cell_shapes(cells, self._classes)},
                pictures={
                    "cells": cell_map(slide.plan, cells[:, XY], cells[:, CLASS], self._classes)
                },
            )
            for slide, (cells, _) in zip(slides, found, strict=True)
        ]
        row = self._row(np.vstack([cells for cells, _ in found]))
        embedding = np.array([vector for _, own in found for vector in own])
        return SlideScore(row, embedding, overlays, "" if row["cells"] else "no cell was found")

    def explain(self, data: Dataset) -> list[Figure]:
        windows = data.patch_set(CELLS)
        rows = range(min(len(windows), 6))
        found = [cells for cells, _ in self._finder.in_windows(windows, rows)]
        return [
            Figure(
                side_by_side(
                    dotted(windows[row], found[row][:, XY], found[row][:, CLASS], self._classes)
                ),
                f"Slide {data.slides['slide'].iloc[windows.slide[row]]}",
            )
            for row in sorted(rows, key=lambda row: -len(found[row]))[:1]
        ]
