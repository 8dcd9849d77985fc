"""Staging a patient from all of their slides, found by the networks or corrected by hand."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely

from coverslip.contract.case import Case
from coverslip.contract.dataset import Dataset
from coverslip.contract.overlay import Overlay
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.core.errors import format_list
from coverslip.methods.nodal_burden import comparison, staging
from coverslip.methods.nodal_burden.finder import NodeDetections, NodeFinder
from coverslip.methods.nodal_burden.outcome import NodalOutcome
from coverslip.methods.nodal_burden.quality import hidden_shares, in_spare_sections
from coverslip.methods.nodal_burden.settings import NODE, TILES, TUMOUR, NodalSettings
from coverslip.methods.tile_label.predictor import TileClassifier
from coverslip.reports.overlays import outlined
from coverslip.slides.qupath import tile_shapes
from coverslip.slides.shapes import EXCLUSION, load_shapes, points_in, save_shapes
from coverslip.slides.source import Grid

OTHER_THRESHOLDS = (0.25, 0.75)
_EMBEDDED = 12  # tiles of each slide
_MEASURES = ["area_mm2", "tumour_mm2", "ratio", "largest_mm"]
_HEATMAP_UM = 32
_HIDDEN_SHARE = 0.02  # of a node
_OF_PATIENT = ("predicted", "risk_group", "flag")  # one slide has no stage


def _coarse_map(slide: SlideInput, detections: NodeDetections) -> tuple[Grid, np.ndarray]:
    """Max-pool the tumour map into tiles of about 32 µm, and keep those in nodes above 0.02."""
    found = detections.tumour
    pool = max(1, round(_HEATMAP_UM / (detections.tumour.step * detections.mpp)))
    kernel = np.ones((pool, pool), np.uint8)
    values = cv2.dilate(found.values[0], kernel, anchor=(0, 0))[::pool, ::pool]
    shown = values > 0.02
    corners = np.argwhere(shown)[:, ::-1] * pool * found.step + found.origin
    nodes = shapely.union_all(detections.nodes["shape"].to_numpy())
    inside = shapely.contains_xy(nodes, *(corners + pool * found.step / 2).T)
    grid = Grid(
        np.rint(corners[inside]).astype(np.int64), round(pool * found.step), slide.plan.bounds
    )
    return grid, values[shown][inside]


@dataclass(frozen=True)
class SlideNodes:
    """A slide's outlines, its table of measured nodes, and its heatmap's tiles.

    `detections` is None where the outlines are a reviewer's, or come from the cache.
    """

    shapes: pd.DataFrame
    nodes: pd.DataFrame
    heat: pd.DataFrame | None
    detections: NodeDetections | None


class NodalPredictor(Predictor[list[SlideNodes]]):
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
        """Embed tiles at random in the nodes, and one in each node and each main deposit."""
        nodes, deposits = (shapes["shape"][shapes["label"] == k].to_numpy() for k in (NODE, TUMOUR))
        each = [*nodes, *sorted(deposits, key=shapely.area, reverse=True)[: len(nodes)]]
        anywhere = points_in(shapely.union_all(nodes), _EMBEDDED, np.random.default_rng(0))
        middles = np.vstack([anywhere, shapely.get_coordinates(shapely.point_on_surface(each))])
        size0 = round(self._embedder.side_px * slide.scale)
        corners = middles[~slide.plan.is_left_out(middles)] - size0 / 2
        return list(self._embedder.on_slide(slide, corners, size0).features)

    def reference_embeddings(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        tiles, side = data.patch_set(TILES), self._embedder.side_px
        rows = subsample(len(tiles), 1000 if len(tiles[0]) >= side else 0)
        return self._embedder.run(tiles[row] for row in rows)[1], tiles.patients[rows]

    def _measured(self, slide: SlideInput, shapes: pd.DataFrame) -> pd.DataFrame:
        return staging.measure(shapes, slide.plan.slide_mpp, self._settings).assign(slide=slide.id)

    def _counted(self, slide: SlideInput, detected: pd.DataFrame) -> pd.DataFrame:
        """Measure detected nodes, less those that another section of the same tissue shows."""
        nodes = self._measured(slide, detected)
        return nodes[~in_spare_sections(nodes, slide.plan)].reset_index(drop=True)

    def _staged(self, nodes: list[pd.DataFrame]) -> dict[str, Any]:
        cutoff = self._parts["cutoff"].info["cutoff"]
        together = pd.concat([table for table in nodes if len(table)] or nodes, ignore_index=True)
        row = staging.stage(together, cutoff, self._settings, self._outcome)
        if len(together) and (empty := sum(table.empty for table in nodes)):
            flags = [row["flag"], f"no node on {empty} of the slides"]
            row["flag"] = "; ".join(filter(None, flags))
        return row

    def _detected(self, slide: SlideInput) -> tuple[pd.DataFrame, NodeDetections | None]:
        """Find a slide's outlines and heatmap tiles, in one table, which is cached."""
        if slide.cache_path and slide.cache_path.exists():
            return load_shapes(slide.cache_path), None
        detections = self.finder.find(slide)
        outlines = detections.shapes(self._settings.threshold, self._settings.min_deposit_mm)
        grid, values = _coarse_map(slide, detections)
        found = pd.concat([outlines, tile_shapes(grid, {"peak": values})], ignore_index=True)
        if slide.cache_path and not slide.damaged:
            save_shapes(found, slide.cache_path)
        return found, detections

    def _nodes_of(self, slide: SlideInput) -> SlideNodes:
        shapes, heat, detections = slide.corrections, None, None
        if shapes is None:
            found, detections = self._detected(slide)
            shapes, heat = found[found["label"] != ""], found[found["label"] == ""]
        corrected = heat is None
        nodes = (self._measured if corrected else self._counted)(slide, shapes)
        doubt = 0.0 if corrected else staging.doubt(nodes, self._settings, self._settings.threshold)
        centres = shapely.get_coordinates(shapely.centroid(nodes["shape"].to_numpy()))
        x, y = (centres - slide.plan.bounds[:2]).round().T
        nodes = nodes.assign(x=x, y=y, doubt=doubt, corrected=corrected)
        return SlideNodes(shapes, nodes, heat, detections)

    def predict(self, case: Case) -> Prediction[list[SlideNodes]]:
        if case.blank_slides:  # it may be a failed scan of the slide with the tumour
            return Prediction(refusal=f"no tissue on {', '.join(case.blank_slides)}")
        found = [self._nodes_of(slide) for slide in case.slides]
        row = self._staged([each.nodes for each in found])
        row["corrected_slides"] = sum(slide.corrections is not None for slide in case.slides)
        embeddings = [
            np.array([] if slide.corrections is not None else self._embedding(slide, each.shapes))
            for slide, each in zip(case.slides, found, strict=True)
        ]
        shown = ["slide", "name", "x", "y", *_MEASURES, "deposit", "positive", "doubt", "corrected"]
        return Prediction(
            {key: value for key, value in row.items() if key not in _OF_PATIENT},
            embeddings,
            found,
            "" if row["examined"] else "no node was found",
            patient_row={key: row[key] for key in _OF_PATIENT},
            tables={"nodes": pd.concat([each.nodes[shown] for each in found])},
            flags=[flag for pair in zip(case.slides, found, strict=True) for flag in _flags(*pair)],
        )

    def overlays(self, case: Case, details: list[SlideNodes]) -> list[Overlay]:
        return [_overlay(slide, found) for slide, found in zip(case.slides, details, strict=True)]

    def diagnostics(
        self, case: Case, details: list[SlideNodes], annotations: Sequence[pd.DataFrame | None]
    ) -> dict[str, Any]:
        """Stage at other thresholds, and compare with the outlines of the slides that have any."""
        by_threshold: dict[float, list[pd.DataFrame]] = {at: [] for at in OTHER_THRESHOLDS}
        true_nodes, counts, scores = [], Counter[str](), []
        for slide, found, outlines in zip(case.slides, details, annotations, strict=True):
            assert found.detections is not None  # evaluation has no cache and no corrections
            for at, tables in by_threshold.items():
                shapes = found.detections.shapes(at, self._settings.min_deposit_mm)
                tables.append(self._counted(slide, shapes))
            if outlines is not None:
                true_nodes.append(true := self._measured(slide, outlines))
                tumour = comparison.tumour_areas(found.shapes, outlines, true)
                counts.update(
                    comparison.node_counts(found.nodes, true, tumour, slide.plan.slide_mpp)
                )
                scores.append(comparison.scores_by_truth(found.detections, true, tumour[1]))
        whole = len(true_nodes) == len(case.slides)
        return {
            **{f"score:{at}": self._staged(each)["score"] for at, each in by_threshold.items()},
            "details": json.dumps(scores),
            "outlined_t_mln": self._staged(true_nodes)["t_mln"] if whole else np.nan,
            **{f"outlines:{name}": value for name, value in counts.items()},
        }


def _flags(slide: SlideInput, found: SlideNodes) -> list[str]:
    """Name the detected nodes in which an artefact may hide a deposit."""
    hidden = hidden_shares(found.nodes["shape"].to_numpy(), slide.plan) >= _HIDDEN_SHARE
    if found.heat is None or not hidden.any():
        return []
    return [f"an artefact covers part of {format_list(found.nodes['name'][hidden])} of {slide.id}"]


def _overlay(slide: SlideInput, found: SlideNodes) -> Overlay:
    others = found.shapes.loc[
        found.shapes["label"].isin([TUMOUR, EXCLUSION]), ["shape", "label", "name"]
    ]
    drawn = pd.concat([found.nodes[["shape", "label", "name", *_MEASURES, "doubt"]], others])
    drawn["label"] = pd.Categorical(drawn["label"], [NODE, TUMOUR, EXCLUSION])
    picture = outlined(slide.plan, drawn[drawn["label"] != EXCLUSION], [NODE, TUMOUR])
    overlay = Overlay(objects={"annotation": drawn}, pictures={"outlines": picture})
    if found.heat is None:
        return overlay
    boxes = shapely.bounds(found.heat["shape"].to_numpy()).reshape(-1, 4).astype(np.int64)
    grid = Grid(boxes[:, :2], int((boxes[:, 2] - boxes[:, 0]).max(initial=1)), slide.plan.bounds)
    return replace(overlay, tiles={"tumour": found.heat["peak"].to_numpy(float)}, grid=grid)
