"""Scoring bags with a fitted ensemble."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Part, Prediction, Predictor, SlideScore
from coverslip.contract.slide_input import SlideInput
from coverslip.core.errors import CoverslipError
from coverslip.evaluation.report_sections import by_slide, heatmap_figures
from coverslip.features.bags import read_bags, require_width
from coverslip.methods.shared.referral import DecisionRule
from coverslip.methods.slide_label import SlideLabelSettings
from coverslip.nets.pooling import BagEnsemble, OneBag
from coverslip.nets.runtime import Outputs, Runtime
from coverslip.nets.training import from_arrays
from coverslip.reports.sections import Figure
from coverslip.stats.calibration import calibrated
from coverslip.tasks.classification.task import class_table


def build(width: int, classes: int, settings: SlideLabelSettings) -> BagEnsemble:
    """An untrained ensemble."""
    return BagEnsemble(
        width, classes, settings.members, settings.hidden, settings.dropout, settings.pooling
    )


class BagPredictor(Predictor):
    """Pools every tile of a patient's slides into calibrated probabilities."""

    def __init__(self, part: Part, settings: SlideLabelSettings, classes: Sequence[str]) -> None:
        self._classes, self._width = classes, part.info["width"]
        self._scaling = np.array(part.info["scaling"])
        self._attends = settings.pooling == "attention"
        self._rule = DecisionRule(part, classes, settings.referral)
        network = build(self._width, len(classes), settings)
        from_arrays(network, part.arrays)
        self._runtime = Runtime(OneBag(network), np.zeros((3, self._width), "f4"), ragged=True)

    def _run(self, bags: Iterable[np.ndarray], means: list[np.ndarray]) -> Iterator[Outputs]:
        def checked(bag: np.ndarray) -> np.ndarray:
            require_width(bag, self._width)
            means.append(bag.mean(axis=0, dtype=float))
            return bag.astype(np.float32, copy=False)

        return self._runtime.stream(map(checked, bags))

    def predict(self, data: Dataset) -> Prediction:
        means: list[np.ndarray] = []
        logits = [pooled for pooled, *_ in self._run(map(data.bag, data.units["patient"]), means)]
        probabilities = calibrated(np.array(logits), self._scaling)
        return Prediction(self._rule.table(probabilities), np.array(means))

    def score(self, slides: list[SlideInput]) -> SlideScore:
        bags = read_bags([slide.bag for slide in slides], self._width)
        if not bags:
            raise CoverslipError("slide-label scores bags of features.")
        means: list[np.ndarray] = []
        ((pooled, attention, logits),) = self._run([np.concatenate(bags)], means)
        tile_score = class_table(calibrated(logits, self._scaling), self._classes)["score"]
        values = {"attention": attention} if self._attends else {}
        values["tile_score"] = tile_score.to_numpy()
        table = self._rule.table(calibrated(pooled[None], self._scaling))
        return SlideScore(table.iloc[0].to_dict(), np.array(means), by_slide(values, bags))

    def explain(self, data: Dataset) -> list[Figure]:
        return heatmap_figures(self, data)
