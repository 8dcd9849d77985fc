"""Scoring a slide: classify its tiles, detect cells where a workflow needs them, and count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.labels import canonical
from coverslip.cohort.values import is_missing
from coverslip.contract.case import Case
from coverslip.contract.covariates import Covariates
from coverslip.contract.dataset import Dataset
from coverslip.contract.overlay import Overlay
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.contract.slide_input import SlideInput
from coverslip.methods.cell_detection.finder import CellFinder, Detections, cell_shapes
from coverslip.methods.cell_detection.predictor import cells_figure
from coverslip.methods.cell_detection.settings import CELLS
from coverslip.methods.cell_detection.windows import CLASS, XY
from coverslip.methods.pdl1_tps.counting import SKIPPED, Count, count, scores, treatment
from coverslip.methods.pdl1_tps.outcome import ScoreOutcome
from coverslip.methods.pdl1_tps.settings import CLASSIFIERS, NEEDS, Pdl1Settings
from coverslip.methods.tile_label.predictor import TileClassifier
from coverslip.reports.overlays import cell_map, class_map
from coverslip.reports.sections import Figure
from coverslip.slides.qupath import tile_shapes
from coverslip.slides.source import Grid

_QUARTERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) / 2


@dataclass(frozen=True)
class SlideCounts:
    """A slide's detections, each classifier's class by quarter tile, and each workflow's count."""

    detections: Detections
    called: dict[str, np.ndarray]
    counts: dict[str, Count]


def _quarter_grid(slide: SlideInput) -> Grid:
    plan = slide.plan
    corners = np.rint(plan.coords[:, None] + _QUARTERS * plan.size0).astype(np.int64)
    return Grid(corners.reshape(-1, 2), round(plan.size0 / 2), plan.bounds)


def _quarters_of(xy: np.ndarray, slide: SlideInput) -> np.ndarray:
    """Give the index of each point's quarter in `_quarter_grid`, or -1."""
    half, origin = slide.tile_px * slide.scale / 2, slide.plan.bounds[:2]
    x, y = np.rint((_quarter_grid(slide).coords - origin) / half).astype(int).T
    lookup = np.full((y.max() + 2, x.max() + 2), -1, np.int32)
    lookup[y, x] = np.arange(len(x))
    x, y = ((xy - origin) // half).astype(int).clip(0, np.array(lookup.shape[::-1]) - 1).T
    return lookup[y, x]


class ScorePredictor(Predictor[SlideCounts]):
    """Scores by the registered workflow. The others that were trained are diagnostics."""

    def __init__(
        self, parts: Mapping[str, Part], settings: Pdl1Settings, outcome: ScoreOutcome
    ) -> None:
        self._settings, self._outcome = settings, outcome
        self.finder = CellFinder(parts["detector"], settings.confidence)
        self.classifier = cache(lambda part: TileClassifier(parts[part]))
        self.covariates = Covariates(other_columns=list(settings.review))

    def _classes(self, part: str, slide: SlideInput, wanted: np.ndarray) -> np.ndarray:
        """Classify each quarter of the `wanted` tiles. The others get the first class."""
        grid = _quarter_grid(slide) if part == "small_tiles" else slide.plan
        called = np.zeros(len(grid.coords), int)
        rows = np.flatnonzero(np.repeat(wanted, len(called) // len(wanted)))
        found = self.classifier(part).on_slide(slide, grid.coords[rows], grid.size0)
        called[rows[found.kept]] = found.probabilities.argmax(axis=1)
        return np.broadcast_to(called.reshape(len(wanted), -1), (len(wanted), 4))

    def _count(
        self, slide: SlideInput, workflows: Sequence[str], earlier: SlideCounts | None = None
    ) -> SlideCounts:
        """Run the networks that some workflows need, wherever an `earlier` count did not."""
        called = dict(earlier.called if earlier else {})
        everywhere = np.ones(len(slide.plan.coords), bool)
        for part in CLASSIFIERS:
            if part not in called and any(part in NEEDS[name] for name in workflows):
                wanted = (
                    called["tumour_tiles"][:, 0] == 1 if part == "immune_filter" else everywhere
                )
                called[part] = self._classes(part, slide, wanted)
        treated = {name: treatment(name, called) for name in workflows}
        needed = np.any([each != SKIPPED for each in treated.values()], axis=0)
        grid, known = _quarter_grid(slide), earlier.detections if earlier else None
        found = self.finder.on_slide(slide, grid.coords[needed.ravel()], grid.size0, earlier=known)
        kinds, quarters = found.cells[:, CLASS].astype(int), _quarters_of(found.cells[:, XY], slide)
        counts = {
            name: count(kinds, quarters, each, self._settings) for name, each in treated.items()
        }
        return SlideCounts(found, called, counts)

    def _review_flags(self, clinical: Mapping[str, Any]) -> Iterator[str]:
        for name, flagged in self._settings.review.items():
            if is_missing(value := clinical.get(name)):
                yield f"{name} is not given"
            elif canonical(str(value)) in map(canonical, flagged):
                yield f"{name} is {value}"

    def predict(self, case: Case) -> Prediction[SlideCounts]:
        (slide,), settings = case.slides, self._settings
        found = self._count(slide, [settings.workflow])
        row = scores(found.counts[settings.workflow], settings, self._outcome)
        row["flag"] = "; ".join(filter(None, [row["flag"], *self._review_flags(case.clinical)]))
        counted, fewest = row["tumour_cells"], settings.min_tumour_cells
        refusal = f"{counted} tumour cells, under {fewest}" if counted < fewest else ""
        return Prediction(row, [found.detections.embeddings], found, refusal)

    def diagnostics(
        self, case: Case, details: SlideCounts, annotations: Sequence[pd.DataFrame | None]
    ) -> dict[str, Any]:
        counts = (
            self._count(case.slides[0], self._settings.workflows, details).counts | details.counts
        )
        rows = {name: scores(each, self._settings, self._outcome) for name, each in counts.items()}
        return {
            f"{key}:{name}": row[key] for name, row in rows.items() for key in ("score", "removed")
        }

    def reference_embeddings(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        return self.finder.reference_embeddings(data.patch_set(CELLS))

    def overlays(self, case: Case, details: SlideCounts) -> list[Overlay]:
        (slide,) = case.slides
        workflow, classes = self._settings.workflow, self._settings.cells
        found, called = details.counts[workflow], details.called
        cells = details.detections.cells[found.cells]
        cells[:, CLASS] = found.kinds
        if workflow == "M3":
            grid = _quarter_grid(slide)
            names = CLASSIFIERS["small_tiles"][1:]
            kinds = called["small_tiles"].ravel() - 1
        else:
            grid = slide.plan
            names = ("tumour", CLASSIFIERS["immune_filter"][1])[: int(workflow[1])]
            kinds = treatment(workflow, called)[:, 0]
        tiles = tile_shapes(grid, {}).assign(label=pd.Categorical.from_codes(kinds, list(names)))
        overlay = Overlay(
            objects={"tile": tiles[kinds >= 0], "detection": cell_shapes(cells, classes)},
            pictures={
                "tiles": class_map(slide.plan.thumbnail, grid, kinds, names),
                "cells": cell_map(slide.plan, cells[:, XY], found.kinds, classes),
            },
        )
        return [overlay]

    def explain(self, case: Case, details: SlideCounts) -> list[Figure]:
        figures, found = super().explain(case, details), details.counts[self._settings.workflow]
        if found.removed.any():
            (slide,), tile = case.slides, np.bincount(found.tiles[found.removed]).argmax()
            cells = details.detections.cells[found.cells]
            picture = cells_figure(slide, slide.plan.coords[tile], cells, self._settings.cells)
            caption = f"A tile of {slide.id} whose positive detections the filter counts as immune"
            figures.append(Figure(picture, caption))
        return figures
