"""Staging a patient from all of their slides, found by the networks or corrected by hand."""

import json
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely

from coverslip.cohort.outcomes import NodalOutcome
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Overlay, Part, Prediction, Predictor, SlideScore
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.core.progress import progress
from coverslip.evaluation.report_sections import heatmap_figures
from coverslip.methods.nodal_burden import NODE, TILES, TUMOUR, NodalSettings, comparison, staging
from coverslip.methods.nodal_burden.finder import NodeDetections, NodeFinder
from coverslip.methods.tile_label.predictor import TileClassifier
from coverslip.reports.overlays import outlined
from coverslip.reports.sections import Figure
from coverslip.slides.qupath import tile_shapes
from coverslip.slides.shapes import EXCLUSION, load_shapes, points_in, save_shapes
from coverslip.slides.source import Grid, SlideError

OTHER_THRESHOLDS = (0.25, 0.75)
_EMBEDDED = 12  # tiles of each slide
_MEASURES = ["area_mm2", "tumour_mm2", "ratio", "largest_mm"]
_HEATMAP_UM = 32


def _coarse_map(slide: SlideInput, detections: NodeDetections) -> tuple[Grid, np.ndarray]:
    """The map as tiles of about 32 µm within nodes, where it is above nothing."""
    found = detections.tumour
    pool = max(1, round(_HEATMAP_UM / (detections.tumour.step * detections.mpp)))
    values = cv2.dilate(found.values[0], np.ones((pool, pool), np.uint8), anchor=(0, 0))[
        ::pool, ::pool
    ]
    shown = values > 0.02
    corners = np.argwhere(shown)[:, ::-1] * pool * found.step + found.origin
    nodes = shapely.union_all(detections.nodes["shape"].to_numpy())
    inside = shapely.contains_xy(nodes, *(corners + pool * found.step / 2).T)
    grid = Grid(
        np.rint(corners[inside]).astype(np.int64), round(pool * found.step), slide.plan.bounds
    )
    return grid, values[shown][inside]


class NodalPredictor(Predictor):
    """The score is the number of positive nodes."""

    def __init__(
        self, parts: Mapping[str, Part], settings: NodalSettings, outcome: NodalOutcome
    ) -> None:
        self._parts, self._settings, self._outcome = parts, settings, outcome

    @cached_property
    def finder(self) -> NodeFinder:
        return NodeFinder(self._parts, self._settings)

    @cached_property
    def _embedder(self) -> TileClassifier:
        return TileClassifier(self._parts["tumour"])

    def _embedding(self, slide: SlideInput, shapes: pd.DataFrame) -> list[np.ndarray]:
        nodes = shapely.union_all(shapes["shape"][shapes["label"] == NODE].to_numpy())
        size0 = round(self._embedder.side_px * slide.scale)
        corners = points_in(nodes, _EMBEDDED, np.random.default_rng(0)) - size0 / 2
        return list(self._embedder.on_slide(slide, corners, size0).features)

    def familiar(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        tiles, side = data.patch_set(TILES), self._embedder.side_px
        rows = subsample(len(tiles), 1000 if len(tiles[0]) >= side else 0)
        return self._embedder.run(tiles[row] for row in rows)[1], tiles.patients[rows]

    def _measured(self, slide: SlideInput, shapes: pd.DataFrame) -> pd.DataFrame:
        return staging.measure(shapes, slide.plan.slide_mpp, self._settings).assign(slide=slide.id)

    def _staged(self, nodes: list[pd.DataFrame]) -> dict[str, Any]:
        cutoff = self._parts["cutoff"].info["cutoff"]
        together = pd.concat([own for own in nodes if len(own)] or nodes, ignore_index=True)
        row = staging.stage(together, cutoff, self._settings, self._outcome)
        bare = sum(own.empty for own in nodes) if len(together) else 0
        return row | {
            "flag": "; ".join(
                filter(None, [row["flag"], f"no node on {bare} of the slides" * bool(bare)])
            )
        }

    def _against_outlines(
        self, slide: SlideInput, detections: NodeDetections, found: pd.DataFrame
    ) -> tuple[Any, ...]:
        assert slide.shapes is not None
        true = self._measured(slide, slide.shapes)
        tumour = comparison.tumour_areas(found, slide.shapes, true)
        counts = comparison.node_counts(self._measured(slide, found), true, tumour, detections.mpp)
        return true, counts, comparison.scores_by_truth(detections, true, tumour[1])

    def predict(self, data: Dataset) -> Prediction:
        rows, embeddings, details, smallest = [], [], list[Any](), self._settings.min_deposit_mm
        for positions in progress(data.slides_of_units(), "Staging", unit="patients"):
            slides = [data.slide_input(position) for position in positions]
            try:
                found = [self.finder.find(slide) for slide in slides]
            except SlideError as error:
                rows.append({"score": np.nan, "predicted": None, "flag": str(error)})
                embeddings.append(np.empty(0))
                details.append([])
                continue
            by_threshold = {
                at: [each.shapes(at, smallest) for each in found]
                for at in (*OTHER_THRESHOLDS, self._settings.threshold)
            }
            staged = {
                at: self._staged(list(map(self._measured, slides, own)))
                for at, own in by_threshold.items()
            }
            rows.append(
                staged[self._settings.threshold]
                | {f"score:{at}": staged[at]["score"] for at in OTHER_THRESHOLDS}
            )
            shapes = by_threshold[self._settings.threshold]
            embeddings.append(
                np.array(
                    [v for pair in zip(slides, shapes, strict=True) for v in self._embedding(*pair)]
                )
            )
            details.append([(each.packed(), own) for each, own in zip(found, shapes, strict=True)])
        return Prediction(pd.DataFrame(rows), embeddings, details)

    def compare(self, prediction: Prediction, data: Dataset) -> pd.DataFrame:
        rows = []
        for positions, details in zip(data.slides_of_units(), prediction.details, strict=True):
            slides = zip(map(data.slide_input, positions), details, strict=False)
            each = [
                self._against_outlines(s, unpack(), shapes)
                for s, (unpack, shapes) in slides
                if s.annotation
            ]
            row: dict[str, Any] = {
                "details": json.dumps([scores for _, _, scores in each]),
                "outlined_t_mln": np.nan,
            }
            if len(each) == len(positions):
                row["outlined_t_mln"] = self._staged([true for true, _, _ in each])["t_mln"]
            total = Counter[str]()
            for _, counts, _ in each:
                total.update(counts)
            rows.append(row | {f"outlines:{name}": value for name, value in total.items()})
        return prediction.table.join(pd.DataFrame(rows))

    def _outlines(self, slide: SlideInput) -> tuple[pd.DataFrame, Overlay]:
        """A slide's shapes, and its heatmap. They are kept, so a second look costs no network."""
        if slide.shapes is not None:
            return slide.shapes, Overlay()
        if slide.memo and slide.memo.exists():
            kept = load_shapes(slide.memo)
        else:
            detections = self.finder.find(slide)
            found = detections.shapes(self._settings.threshold, self._settings.min_deposit_mm)
            grid, values = _coarse_map(slide, detections)
            kept = pd.concat([found, tile_shapes(grid, {"peak": values})], ignore_index=True)
            if slide.memo and not any(slide.damaged):
                save_shapes(kept, slide.memo)
        tiles = kept[kept["label"] == ""]
        boxes = shapely.bounds(tiles["shape"].to_numpy()).reshape(-1, 4).astype(np.int64)
        grid = Grid(
            boxes[:, :2], int((boxes[:, 2] - boxes[:, 0]).max(initial=1)), slide.plan.bounds
        )
        return kept[kept["label"] != ""], Overlay({"tumour": tiles["peak"].to_numpy(float)}, grid)

    def score(self, slides: list[SlideInput]) -> SlideScore:
        tables, overlays, embeddings = [], [], []
        for slide in slides:
            shapes, heat = self._outlines(slide)
            nodes, reviewed = self._measured(slide, shapes), slide.shapes is not None
            doubt = (
                0.0 if reviewed else staging.doubt(nodes, self._settings, self._settings.threshold)
            )
            x, y = (
                shapely.get_coordinates(shapely.centroid(nodes["shape"].to_numpy()))
                - slide.plan.bounds[:2]
            ).T
            tables.append(nodes.assign(x=x.round(), y=y.round(), doubt=doubt, corrected=reviewed))
            others = shapes.loc[
                shapes["label"].isin([TUMOUR, EXCLUSION]), ["shape", "label", "name"]
            ]
            drawn = pd.concat([tables[-1][["shape", "label", "name", *_MEASURES, "doubt"]], others])
            drawn["label"] = pd.Categorical(drawn["label"], [NODE, TUMOUR, EXCLUSION])
            picture = outlined(slide.plan, drawn[drawn["label"] != EXCLUSION], [NODE, TUMOUR])
            overlays.append(
                Overlay(heat.tiles, heat.grid, {"annotation": drawn}, {"outlines": picture})
            )
            embeddings.append(np.array([] if reviewed else self._embedding(slide, shapes)))
        row = self._staged(tables) | {"corrected_slides": sum(s.shapes is not None for s in slides)}
        shown = ["slide", "name", "x", "y", *_MEASURES, "deposit", "positive", "doubt", "corrected"]
        nodes = pd.concat([table[shown] for table in tables])
        refusal = "" if row["examined"] else "no node was found"
        return SlideScore(row, np.empty(0), overlays, refusal, (), {"nodes": nodes}, embeddings)

    def explain(self, data: Dataset) -> list[Figure]:
        return heatmap_figures(self, data)
