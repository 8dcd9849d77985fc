"""Scoring tiles, and whole slides tile by tile."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coverslip.contract.case import Case
from coverslip.contract.dataset import Dataset
from coverslip.contract.overlay import Overlay
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.contract.slide_input import SlideInput
from coverslip.core.progress import progress
from coverslip.methods.shared.augment import cropped, dihedral
from coverslip.methods.shared.referral import DecisionRule
from coverslip.methods.tile_label.settings import TileLabelSettings
from coverslip.nets.backbones import TileNetwork
from coverslip.nets.runtime import Runtime
from coverslip.nets.training import from_arrays
from coverslip.reports.sections import Figure
from coverslip.slides.source import Grid
from coverslip.stats.calibration import calibrated
from coverslip.tasks.classification.columns import class_columns

_MOST_EMBEDDED = 2000


def tile_network(part: Part) -> TileNetwork:
    """Load a trained tile network from its part."""
    network = TileNetwork(part.info["architecture"], False, part.info)
    from_arrays(network, part.arrays)
    return network


@dataclass(frozen=True)
class Classified:
    """Which of some tiles could be read, their probabilities, and features of a sample."""

    kept: np.ndarray
    probabilities: np.ndarray
    features: np.ndarray


class TileClassifier:
    """A trained classifier that averages its logits over `views` orientations of a tile."""

    def __init__(self, part: Part, views: int = 1) -> None:
        self.network, self.side_px, self._views = tile_network(part), part.info["tile_px"], views
        self._scaling, self._classes = np.array(part.info["scaling"]), part.info["classes"]
        self._runtime = Runtime(self.network, np.zeros((self.side_px, self.side_px, 3), np.uint8))

    def run(self, tiles: Iterable[np.ndarray], every: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Classify each tile's centre crop, and keep the features of one tile in `every`."""
        logits, features = [], []
        middles = (cropped(tile, self.side_px) for tile in tiles)
        views = (np.ascontiguousarray(dihedral(m, k)) for m in middles for k in range(self._views))
        for index, (logit, vector) in enumerate(self._runtime.stream(views)):
            logits.append(logit)
            if index % (every * self._views) == 0:
                features.append(vector.astype(np.float16))
        averaged = np.reshape(logits, (-1, self._views, self._classes)).mean(axis=1)
        return calibrated(averaged, self._scaling), np.array(features)

    def on_slide(self, slide: SlideInput, coords: np.ndarray, size0: int) -> Classified:
        """Classify squares of a slide."""
        tiles = slide.iter_tiles(coords, size0, self.side_px)
        probabilities, features = self.run(tiles, len(coords) // _MOST_EMBEDDED + 1)
        return Classified(np.array(tiles.kept, int), probabilities, features)


SlideTiles = list[tuple[Grid, np.ndarray]]  # each slide's tiles, and their probabilities


class TilePredictor(Predictor[SlideTiles]):
    """Scores tiles, and a slide by the mean of its tiles' probabilities."""

    def __init__(self, part: Part, classes: Sequence[str], settings: TileLabelSettings) -> None:
        self._classes, self._classifier = classes, TileClassifier(part, settings.views)
        self._rule = DecisionRule(part, classes, settings.referral)

    def _classify(self, slide: SlideInput) -> tuple[Grid, Classified]:
        """Classify a slide. A network trained on crops covers each tile with as many as fit."""
        plan, across = slide.plan, slide.tile_px // self._classifier.side_px
        size0 = round(self._classifier.side_px * slide.scale)
        steps = (np.indices((across, across)).reshape(2, -1).T[:, ::-1] + 0.5) * plan.size0 / across
        coords = np.rint(plan.coords[:, None] + steps - size0 / 2).astype(np.int64).reshape(-1, 2)
        found = self._classifier.on_slide(slide, coords, size0)
        return Grid(coords[found.kept], size0, plan.bounds), found

    def predict(self, case: Case) -> Prediction[SlideTiles]:
        slides = [self._classify(slide) for slide in case.slides]
        outputs = [(found.probabilities, found.features) for _, found in slides]
        outputs = outputs or [self._classifier.run(progress(case.tiles, "Scoring", unit="tiles"))]
        probabilities = np.concatenate([each for each, _ in outputs])
        row = class_columns(probabilities.mean(axis=0), self._classes)
        called = np.bincount(probabilities.argmax(axis=1), minlength=len(self._classes))
        row |= {f"share_{n}": k / called.sum() for n, k in zip(self._classes, called, strict=True)}
        return Prediction(
            row,
            [features for _, features in outputs],
            [(grid, found.probabilities) for grid, found in slides],
            tile_rows=pd.DataFrame(self._rule.columns(probabilities)),
        )

    def overlays(self, case: Case, details: SlideTiles) -> list[Overlay]:
        return [
            Overlay({"tile_score": class_columns(probabilities, self._classes)["score"]}, grid)
            for grid, probabilities in details
        ]

    def reference_embeddings(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        (case,) = data.cases()
        return self.predict(case).embeddings[0], data.units["patient"].to_numpy()

    def explain(self, case: Case, details: SlideTiles) -> list[Figure]:
        from coverslip.methods.tile_label.explain import attribution_figure

        tile = np.array(cropped(case.tiles[0], self._classifier.side_px))
        return [attribution_figure(self._classifier.network, tile, case.name)]
