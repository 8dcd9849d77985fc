"""Scoring tiles, and whole slides tile by tile."""

from collections.abc import Iterable, Sequence

import numpy as np

from coverslip.core.progress import progress
from coverslip.methods.classification import class_table
from coverslip.methods.contract import Exhibit, Part, Prediction, Predictor, SlideScore
from coverslip.methods.dataset import Dataset, SlideInput
from coverslip.methods.tile_label.fitting import TileNetwork, backbone
from coverslip.nets.runtime import Runtime
from coverslip.nets.training import from_arrays
from coverslip.stats.calibration import calibrated


class TilePredictor(Predictor):
    """A slide's probabilities are the mean of its tiles'."""

    def __init__(self, part: Part, classes: Sequence[str]) -> None:
        info, side = part.info, part.info["tile_px"]
        self._classes, self._scaling = classes, np.array(info["scaling"])
        self.network = TileNetwork(backbone(info["architecture"], False, side), info)
        from_arrays(self.network, part.arrays)
        self._runtime = Runtime(self.network, np.zeros((side, side, 3), np.uint8))

    def _run(self, tiles: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        outputs = [(z, features.astype(np.float16)) for z, features in self._runtime.stream(tiles)]
        logits, features = (np.array(column) for column in zip(*outputs, strict=True))
        return calibrated(logits, self._scaling), features

    def predict(self, data: Dataset) -> Prediction:
        pixels, patches = data.pixels(), progress(data.units["patch"], "Predicting", unit="tiles")
        probabilities, features = self._run(np.array(pixels[patch]) for patch in patches)
        return Prediction(class_table(probabilities, self._classes), features)

    def score(self, slides: list[SlideInput]) -> SlideScore:
        results = [self._run(slide.tiles or ()) for slide in slides]
        probabilities = np.concatenate([each for each, _ in results])
        row = class_table(probabilities.mean(axis=0)[None], self._classes).iloc[0].to_dict()
        called = np.bincount(probabilities.argmax(axis=1), minlength=len(self._classes))
        row |= {f"share_{n}": k / called.sum() for n, k in zip(self._classes, called, strict=True)}
        scores = [class_table(each, self._classes)["score"].to_numpy() for each, _ in results]
        features = np.concatenate([each[:: len(each) // 2000 + 1] for _, each in results])
        return SlideScore(row, features, [{"tile_score": score} for score in scores])

    def explain(self, data: Dataset) -> list[Exhibit]:
        from coverslip.methods.tile_label.explain import attribution_exhibit

        units = data.units.groupby("patient").head(1)
        return [
            attribution_exhibit(self.network, np.array(data.pixels()[unit.patch]), unit.tile)
            for unit in units.itertuples()
        ]
