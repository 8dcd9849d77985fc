"""Scoring with the ensembles that Coverslip 0.3 stored. Nothing trains them any more."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coverslip.contract.case import Case
from coverslip.contract.overlay import Overlay, by_slide
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.methods.slide_label.heads import ClassHead
from coverslip.methods.slide_label.settings import SlideLabelSettings
from coverslip.nets.pooling import BagEnsemble, OneBag
from coverslip.nets.runtime import Runtime
from coverslip.nets.training import from_arrays


def is_first_format(part: Part) -> bool:
    """Tell whether a part holds a `BagEnsemble`."""
    return {"linear.weight", "head", "mean", "scale"} <= part.arrays.keys()


@dataclass(frozen=True)
class TileOutputs:
    """The attention and the logits of each of a patient's tiles."""

    attention: np.ndarray
    logits: np.ndarray


class EnsemblePredictor(Predictor[TileOutputs]):
    """Pools every tile of a patient's slides into calibrated probabilities."""

    def __init__(self, part: Part, settings: SlideLabelSettings, outcome: Any) -> None:
        assert settings.hidden and settings.pooling  # 0.3 stored every setting
        self._head = ClassHead(outcome, part.info, settings.referral)
        self._width, self._attends = part.info["width"], settings.pooling == "attention"
        shape = self._width, len(outcome.classes), settings.members, settings.hidden
        network = BagEnsemble(*shape, settings.dropout, settings.pooling)
        from_arrays(network, part.arrays)
        self._runtime = Runtime(OneBag(network), np.zeros((3, self._width), "f4"), ragged=True)

    def predict(self, case: Case) -> Prediction[TileOutputs]:
        bags = case.bags(self._width)
        ((pooled, attention, logits),) = self._runtime.stream([np.concatenate(bags, dtype="f4")])
        means = [bag.mean(axis=0, dtype=float) for bag in bags]
        return Prediction(self._head.row([pooled]), means, TileOutputs(attention, logits))

    def overlays(self, case: Case, details: TileOutputs) -> list[Overlay]:
        values = {"attention": details.attention} if self._attends else {}
        return by_slide(values | {"tile_score": self._head.score(details.logits)}, case.slides)
