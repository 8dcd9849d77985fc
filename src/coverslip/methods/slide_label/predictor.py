"""Scoring bags with a fitted model."""

from contextlib import suppress
from typing import Any

import numpy as np

from coverslip.contract.case import Case
from coverslip.contract.overlay import Overlay
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.core.errors import CoverslipError
from coverslip.methods.bag_model.scorer import BagScorer, BagScores
from coverslip.methods.shared.top_tiles import top_tiles_figure
from coverslip.methods.slide_label.heads import head_for
from coverslip.methods.slide_label.settings import SlideLabelSettings
from coverslip.reports.sections import Figure


class BagPredictor(Predictor[BagScores]):
    """Pools every tile of a patient's slides into calibrated predictions."""

    def __init__(self, part: Part, settings: SlideLabelSettings, outcome: Any) -> None:
        self._head = head_for(outcome)(outcome, part.info, settings.referral)
        self._scorer = BagScorer(part, settings)
        self.covariates = self._scorer.covariates

    def predict(self, case: Case) -> Prediction[BagScores]:
        scores = self._scorer.score(case)
        row = self._head.row(scores.outputs)
        return Prediction(row, scores.means, scores, notes=scores.notes, flags=scores.flags)

    def overlays(self, case: Case, details: BagScores) -> list[Overlay]:
        drawn = {
            name: self._scorer.overlays(case, shown, target)
            for name, (target, shown) in self._head.heatmaps().items()
        }
        if "" in drawn:
            return drawn[""]
        return [
            Overlay({name: own.tiles["tile_score"] for name, own in zip(drawn, slide, strict=True)})
            for slide in zip(*drawn.values(), strict=True)
        ]

    def explain(self, case: Case, details: BagScores) -> list[Figure]:
        figures = super().explain(case, details)
        target, _ = next(iter(self._head.heatmaps().values()))
        outputs = self._scorer.tile_outputs(np.concatenate(case.bags()), target).outputs
        with suppress(CoverslipError):  # another tool's bags may come without their slides
            figures.append(top_tiles_figure(case, outputs[:, -1], "The tiles that score highest"))
        return figures
