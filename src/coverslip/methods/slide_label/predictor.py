"""Scoring bags with a fitted model."""

from collections.abc import Sequence

import numpy as np

from coverslip.contract.case import Case
from coverslip.contract.overlay import Overlay
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.methods.bag_model.scorer import BagScorer, BagScores
from coverslip.methods.shared.referral import DecisionRule
from coverslip.methods.slide_label.settings import SlideLabelSettings
from coverslip.stats.calibration import calibrated
from coverslip.tasks.classification.columns import class_columns


class BagPredictor(Predictor[BagScores]):
    """Pools every tile of a patient's slides into calibrated probabilities."""

    def __init__(self, part: Part, settings: SlideLabelSettings, classes: Sequence[str]) -> None:
        self._classes, self._scaling = classes, np.array(part.info["scaling"])
        self._rule = DecisionRule(part, classes, settings.referral)
        self._scorer = BagScorer(part, settings)
        self.covariates = self._scorer.covariates

    def predict(self, case: Case) -> Prediction[BagScores]:
        scores = self._scorer.score(case)
        row = self._rule.columns(calibrated(scores.outputs[0], self._scaling))
        return Prediction(row, scores.means, scores, notes=scores.notes, flags=scores.flags)

    def overlays(self, case: Case, details: BagScores) -> list[Overlay]:
        def score(logits: np.ndarray) -> np.ndarray:
            return class_columns(calibrated(logits, self._scaling), self._classes)["score"]

        return self._scorer.overlays(case, score)
