"""Scoring tiles, and whole slides tile by tile."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Overlay, Part, Prediction, Predictor, SlideScore
from coverslip.contract.slide_input import SlideInput
from coverslip.core.progress import progress
from coverslip.methods.shared.augment import cropped, dihedral
from coverslip.methods.shared.referral import DecisionRule
from coverslip.methods.tile_label import TileLabelSettings
from coverslip.nets.backbones import TileNetwork
from coverslip.nets.runtime import Runtime
from coverslip.nets.training import from_arrays
from coverslip.reports.sections import Figure
from coverslip.slides.source import Grid
from coverslip.stats.calibration import calibrated
from coverslip.tasks.classification.task import class_table

_MOST_EMBEDDED = 2000


def tile_network(part: Part) -> TileNetwork:
    """A fitted network."""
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
    """A fitted classifier, which averages its logits over so many `views` of a tile."""

    def __init__(self, part: Part, views: int = 1) -> None:
        self.network, self.side_px, self._views = tile_network(part), part.info["tile_px"], views
        self._scaling, self._classes = np.array(part.info["scaling"]), part.info["classes"]
        self._runtime = Runtime(self.network, np.zeros((self.side_px, self.side_px, 3), np.uint8))

    def run(self, tiles: Iterable[np.ndarray], every: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of each tile's middle, and the features of `every` so many."""
        logits, features = [], []
        middles = (cropped(tile, self.side_px) for tile in tiles)
        views = (np.ascontiguousarray(dihedral(m, k)) for m in middles for k in range(self._views))
        for index, (own, vector) in enumerate(self._runtime.stream(views)):
            logits.append(own)
            if index % (every * self._views) == 0:
                features.append(vector.astype(np.float16))
        averaged = np.reshape(logits, (-1, self._views, self._classes)).mean(axis=1)
        return calibrated(averaged, self._scaling), np.array(features)

    def on_slide(self, slide: SlideInput, coords: np.ndarray, size0: int) -> Classified:
        """Classify squares of a slide."""
        kept = list[int]()
        tiles = slide.noting(coords, size0, self.side_px, kept)
        probabilities, features = self.run(tiles, len(coords) // _MOST_EMBEDDED + 1)
        return Classified(np.array(kept, int), probabilities, features)


class TilePredictor(Predictor):
    """A slide's probabilities are the mean of its tiles'."""

    def __init__(self, part: Part, classes: Sequence[str], settings: TileLabelSettings) -> None:
        self._classes, self._classifier = classes, TileClassifier(part, settings.views)
        self._rule = DecisionRule(part, classes, settings.referral)

    def predict(self, data: Dataset) -> Prediction:
        pixels, patches = data.pixels(), progress(data.units["patch"], "Predicting", unit="tiles")
        probabilities, features = self._classifier.run(pixels[patch] for patch in patches)
        return Prediction(self._rule.table(probabilities), features)

    def _classified(self, slide: SlideInput) -> tuple[Grid, Classified]:
        """A network that learnt from crops covers each tile with as many as fit."""
        plan, across = slide.plan, slide.tile_px // self._classifier.side_px
        size0 = round(self._classifier.side_px * slide.scale)
        steps = (np.indices((across, across)).reshape(2, -1).T[:, ::-1] + 0.5) * plan.size0 / across
        coords = np.rint(plan.coords[:, None] + steps - size0 / 2).astype(np.int64).reshape(-1, 2)
        found = self._classifier.on_slide(slide, coords, size0)
        return Grid(coords[found.kept], size0, plan.bounds), found

    def score(self, slides: list[SlideInput]) -> SlideScore:
        results = [self._classified(slide) for slide in slides]
        probabilities = np.concatenate([found.probabilities for _, found in results])
        row = class_table(probabilities.mean(axis=0)[None], self._classes).iloc[0].to_dict()
        called = np.bincount(probabilities.argmax(axis=1), minlength=len(self._classes))
        row |= {f"share_{n}": k / called.sum() for n, k in zip(self._classes, called, strict=True)}
        overlays = [
            Overlay(
                {"tile_score": class_table(found.probabilities, self._classes)["score"].to_numpy()},
                grid,
            )
            for grid, found in results
        ]
        return SlideScore(row, np.concatenate([found.features for _, found in results]), overlays)

    def explain(self, data: Dataset) -> list[Figure]:
        from coverslip.methods.tile_label.explain import attribution_figure

        network, side = self._classifier.network, self._classifier.side_px
        return [
            attribution_figure(
                network, np.array(cropped(data.pixels()[unit.patch], side)), unit.tile
            )
            for unit in data.units.groupby("patient").head(1).itertuples()
        ]
