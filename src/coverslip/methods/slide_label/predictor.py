"""Scoring bags with a fitted ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coverslip.contract.case import Case
from coverslip.contract.overlay import Overlay, by_slide
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.methods.shared.referral import DecisionRule
from coverslip.methods.slide_label.settings import SlideLabelSettings
from coverslip.methods.slide_label.train import build_ensemble
from coverslip.nets.pooling import OneBag
from coverslip.nets.runtime import Runtime
from coverslip.nets.training import from_arrays
from coverslip.stats.calibration import calibrated
from coverslip.tasks.classification.columns import class_columns


@dataclass(frozen=True)
class TileOutputs:
    """The attention and the logits of each of a patient's tiles."""

    attention: np.ndarray
    logits: np.ndarray


class BagPredictor(Predictor[TileOutputs]):
    """Pools every tile of a patient's slides into calibrated probabilities."""

    def __init__(self, part: Part, settings: SlideLabelSettings, classes: Sequence[str]) -> None:
        self._classes, self._width = classes, part.info["width"]
        self._scaling = np.array(part.info["scaling"])
        self._attends = settings.pooling == "attention"
        self._rule = DecisionRule(part, classes, settings.referral)
        network = build_ensemble(self._width, len(classes), settings)
        from_arrays(network, part.arrays)
        self._runtime = Runtime(OneBag(network), np.zeros((3, self._width), "f4"), ragged=True)

    def predict(self, case: Case) -> Prediction[TileOutputs]:
        bags = case.bags(self._width)
        ((pooled, attention, logits),) = self._runtime.stream([np.concatenate(bags, dtype="f4")])
        row = self._rule.columns(calibrated(pooled[None], self._scaling)[0])
        means = [bag.mean(axis=0, dtype=float) for bag in bags]
        return Prediction(row, means, TileOutputs(attention, logits))

    def overlays(self, case: Case, details: TileOutputs) -> list[Overlay]:
        values = {"attention": details.attention} if self._attends else {}
        tiles = class_columns(calibrated(details.logits, self._scaling), self._classes)
        return by_slide(values | {"tile_score": tiles["score"]}, case.slides)
