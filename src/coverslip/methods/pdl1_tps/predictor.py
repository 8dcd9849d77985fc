"""Scoring a slide: classify its tiles, detect cells where a workflow needs them, and count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.columns import CLINICAL, SUBGROUP
from coverslip.cohort.outcomes import ScoreOutcome, canonical
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Overlay, Part, Prediction, Predictor, SlideScore
from coverslip.contract.slide_input import SlideInput
from coverslip.core.progress import progress
from coverslip.evaluation.report_sections import slide_figure
from coverslip.methods.cell_detection import CELLS
from coverslip.methods.cell_detection.finder import CellFinder, cell_shapes
from coverslip.methods.cell_detection.windows import CLASS, XY
from coverslip.methods.pdl1_tps import CLASSIFIERS, NEEDS, Pdl1Settings
from coverslip.methods.pdl1_tps.counting import SKIPPED, Count, count, scores, treatment
from coverslip.methods.tile_label.predictor import TileClassifier
from coverslip.reports.overlays import cell_map, class_map, dotted, side_by_side
from coverslip.reports.sections import Figure
from coverslip.slides.qupath import tile_shapes
from coverslip.slides.source import Grid, SlideError

_QUARTERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) / 2


@dataclass(frozen=True)
class Reading:
    """A slide's detections, each classifier's class for each quarter tile, and each
    workflow's count."""

    cells: np.ndarray
    embedding: np.ndarray
    called: dict[str, np.ndarray]
    counts: dict[str, Count]


def _quarter_grid(slide: SlideInput) -> Grid:
    plan = slide.plan
    corners = np.rint(plan.coords[:, None] + _QUARTERS * plan.size0).astype(np.int64)
    return Grid(corners.reshape(-1, 2), round(plan.size0 / 2), plan.bounds)


def _quarters_of(xy: np.ndarray, slide: SlideInput) -> np.ndarray:
    """The position of each point's quarter in `_quarter_grid`, or -1."""
    half, origin = slide.tile_px * slide.scale / 2, slide.plan.bounds[:2]
    x, y = np.rint((_quarter_grid(slide).coords - origin) / half).astype(int).T
    lookup = np.full((y.max() + 2, x.max() + 2), -1, np.int32)
    lookup[y, x] = np.arange(len(x))
    x, y = ((xy - origin) // half).astype(int).clip(0, np.array(lookup.shape[::-1]) - 1).T
    return lookup[y, x]


class ScorePredictor(Predictor):
    """New slides go through the registered workflow alone; evaluation runs all that were
    trained."""

    def __init__(
        self, parts: Mapping[str, Part], settings: Pdl1Settings, outcome: ScoreOutcome
    ) -> None:
        self._settings, self._outcome = settings, outcome
        self.finder = CellFinder(parts["detector"], settings.confidence)
        self.classifier = cache(lambda part: TileClassifier(parts[part]))
        self.columns = [CLINICAL + name for name in settings.review]

    def _classes(self, part: str, slide: SlideInput, wanted: np.ndarray) -> np.ndarray:
        """A classifier's class for each quarter of the `wanted` tiles; elsewhere the first."""
        grid = _quarter_grid(slide) if part == "small_tiles" else slide.plan
        called = np.zeros(len(grid.coords), int)
        rows = np.flatnonzero(np.repeat(wanted, len(called) // len(wanted)))
        found = self.classifier(part).on_slide(slide, grid.coords[rows], grid.size0)
        called[rows[found.kept]] = found.probabilities.argmax(axis=1)
        return np.broadcast_to(called.reshape(len(wanted), -1), (len(wanted), 4))

    def read(self, slide: SlideInput, workflows: Sequence[str]) -> Reading:
        """Run what some workflows need, each network once."""
        called, everywhere = dict[str, np.ndarray](), np.ones(len(slide.plan.coords), bool)
        for part in CLASSIFIERS:
            if any(part in NEEDS[name] for name in workflows):
                wanted = (
                    called["tumour_tiles"][:, 0] == 1 if part == "immune_filter" else everywhere
                )
                called[part] = self._classes(part, slide, wanted)
        treated = {name: treatment(name, called) for name in workflows}
        needed = np.any([each != SKIPPED for each in treated.values()], axis=0)
        grid = _quarter_grid(slide)
        cells, embedding = self.finder.on_slide(slide, grid.coords[needed.ravel()], grid.size0)
        kinds, quarters = cells[:, CLASS].astype(int), _quarters_of(cells[:, XY], slide)
        counts = {
            name: count(kinds, quarters, each, self._settings) for name, each in treated.items()
        }
        return Reading(cells, embedding, called, counts)

    def _row(self, reading: Reading, facts: Mapping[str, Any]) -> dict[str, Any]:
        row = scores(reading.counts[self._settings.workflow], self._settings, self._outcome)
        flags = [
            f"{name} is {value}"
            for name, values in self._settings.review.items()
            for value in [facts.get(CLINICAL + name) or facts.get(SUBGROUP + name)]
            if canonical(str(value)) in map(canonical, values)
        ]
        flags += [
            f"{name} is not given"
            for name in self._settings.review
            if pd.isna(facts.get(CLINICAL + name)) and pd.isna(facts.get(SUBGROUP + name))
        ]
        return row | {"flag": "; ".join(filter(None, [row["flag"], *flags]))}

    def predict(self, data: Dataset) -> Prediction:
        rows, embeddings, units = [], [], data.units.to_dict("records")
        for unit, (position,) in zip(
            progress(units, "Scoring", unit="slides"), data.slides_of_units(), strict=True
        ):
            try:
                reading = self.read(data.slide_input(position), self._settings.workflows)
            except SlideError as error:
                rows.append({"score": np.nan, "predicted": None, "flag": str(error)})
                embeddings.append(np.empty(0))
                continue
            rows.append(self._row(reading, unit))
            embeddings.append(reading.embedding)
            for name, found in reading.counts.items():
                own = scores(found, self._settings, self._outcome)
                rows[-1] |= {f"score:{name}": own["score"], f"removed:{name}": own["removed"]}
        return Prediction(pd.DataFrame(rows), embeddings)

    def familiar(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        return self.finder.familiar(data.patch_set(CELLS))

    def _overlay(self, slide: SlideInput, reading: Reading) -> Overlay:
        workflow, classes = self._settings.workflow, self._settings.cells
        found, called = reading.counts[workflow], reading.called
        cells = reading.cells[found.cells]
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
        return Overlay(
            objects={"tile": tiles[kinds >= 0], "detection": cell_shapes(cells, classes)},
            pictures={
                "tiles": class_map(slide.plan.thumbnail, grid, kinds, names),
                "cells": cell_map(slide.plan, cells[:, XY], found.kinds, classes),
            },
        )

    def score(self, slides: list[SlideInput]) -> SlideScore:
        return self.score_patient(slides, {})

    def score_patient(self, slides: list[SlideInput], facts: Mapping[str, Any]) -> SlideScore:
        (slide,) = slides
        reading = self.read(slide, [self._settings.workflow])
        row, fewest = self._row(reading, facts), self._settings.min_tumour_cells
        refusal = f"{row['tumour_cells']} tumour cells, under {fewest}" * (
            row["tumour_cells"] < fewest
        )
        return SlideScore(row, reading.embedding, [self._overlay(slide, reading)], refusal)

    def explain(self, data: Dataset) -> list[Figure]:
        slide = data.slide_input(0)
        reading = self.read(slide, [self._settings.workflow])
        found = reading.counts[self._settings.workflow]
        figures = [slide_figure(slide, self._overlay(slide, reading))]
        if found.removed.any():
            tile = np.bincount(found.tiles[found.removed]).argmax()
            corner, cells = slide.plan.coords[tile], reading.cells[found.cells[found.tiles == tile]]
            (pixels,) = slide.cut(corner[None], slide.plan.size0, slide.tile_px)[1]
            panels = dotted(
                pixels, (cells[:, XY] - corner) / slide.scale, cells[:, CLASS], self._settings.cells
            )
            caption = f"A tile of {slide.id} whose positive detections the filter counts as immune"
            figures.append(Figure(side_by_side(panels), caption))
        return figures
