"""Scoring bags with a fitted model."""

from contextlib import suppress
from typing import Any

import numpy as np

from coverslip.contract.case import Case
from coverslip.contract.overlay import Overlay, by_slide
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.core.errors import CoverslipError
from coverslip.methods.bag_model.scorer import BagScorer, BagScores
from coverslip.methods.shared.highest_tiles import top_tiles_figure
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
        row = self._head.row(scores.outputs, complete=not scores.lacking)
        return Prediction(row, scores.means, scores, flags=scores.lacking)

    def _tile_values(self, case: Case, details: BagScores) -> dict[str, np.ndarray]:
        """Give each heatmap's value for each tile, and then any attention of a lone target."""
        bag, values = np.concatenate(case.bags()), {}
        for name, (target, scale) in self._head.heatmaps(details.outputs).items():
            tiles = self._scorer.tile_outputs(bag, target)
            values[name] = scale(tiles.outputs)
            if tiles.attention is not None and len(details.outputs) == 1:
                values["attention"] = tiles.attention
        return values

    def overlays(self, case: Case, details: BagScores) -> list[Overlay]:
        values = self._tile_values(case, details)
        return by_slide({name: own.clip(0, 1) for name, own in values.items()}, case.slides)

    def explain(self, case: Case, details: BagScores) -> list[Figure]:
        figures = super().explain(case, details)
        name, values = next(iter(self._tile_values(case, details).items()))
        caption = f"The tiles with the highest {name.replace('_', ' ')}"
        with suppress(CoverslipError):  # another tool's bags may come without their slides
            figures.append(top_tiles_figure(case, values, caption))
        return figures
