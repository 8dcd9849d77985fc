"""A method in a package of its own: logistic regression on the mean of a patient's tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import softmax

from coverslip.contract.dataset import Dataset
from coverslip.contract.method import (
    FitContext,
    Part,
    PartSpec,
    Prediction,
    Predictor,
    Range,
    SlideScore,
)
from coverslip.contract.slide_input import SlideInput
from coverslip.core.settings import Settings
from coverslip.evaluation.report_sections import by_slide, heatmap_figures
from coverslip.features.bags import read_bags
from coverslip.methods.shared.classifier import Classifier
from coverslip.reports.sections import Figure
from coverslip.tasks.classification.task import class_table


class LogisticSettings(Settings):
    """The study's `model` section."""

    penalty: float = Field(0.1, gt=0)


@dataclass
class LogisticPredictor(Predictor):
    """A weight for each feature and class."""

    arrays: Mapping[str, np.ndarray]
    classes: Sequence[str]

    def _chances(self, features: np.ndarray) -> np.ndarray:
        return softmax(features @ self.arrays["weight"] + self.arrays["bias"], axis=1)

    def predict(self, data: Dataset) -> Prediction:
        means = data.bag_means()
        return Prediction(class_table(self._chances(means), self.classes), means)

    def score(self, slides: list[SlideInput]) -> SlideScore:
        bags = read_bags([slide.bag for slide in slides], len(self.arrays["weight"]))
        tiles = np.concatenate(bags).astype("f4")
        mean = tiles.mean(axis=0)
        row = class_table(self._chances(mean[None]), self.classes).iloc[0].to_dict()
        return SlideScore(row, mean, by_slide({"tile_score": self._chances(tiles)[:, -1]}, bags))

    def explain(self, data: Dataset) -> list[Figure]:
        return heatmap_figures(self, data)


class BagLogistic(Classifier[LogisticSettings]):
    """What the entry point names."""

    name = "bag-logistic"
    summary = "Predicts a patient's class from the mean of their tile features."
    explanation = "Each tile is scored as if it were the whole slide."
    inputs = frozenset({"bags"})
    unit = "patient"
    settings_type = LogisticSettings
    parts = {"linear": PartSpec(("penalty",), space={"penalty": Range(0.01, 10, log=True)})}  # noqa: RUF012

    def fit(
        self, part: str, data: Dataset, settings: LogisticSettings, context: FitContext
    ) -> Part:
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import cross_val_score

        x, y = data.bag_means(), data.units["label"].map(data.outcome.classes.index)
        learner = LogisticRegression(C=1 / settings.penalty, max_iter=1000)
        loss = -cross_val_score(learner, x, y, scoring="neg_log_loss", cv=3).mean()
        context.on_epoch(1, {"val_loss": loss})  # what a search minimises
        learner.fit(x, y)
        first = (int(len(learner.coef_) == 1), 0)  # of two classes, the first has no weights
        weight, bias = np.pad(learner.coef_.T, ((0, 0), first)), np.pad(learner.intercept_, first)
        return Part({"weight": weight, "bias": bias})

    def load(
        self, parts: Mapping[str, Part], settings: LogisticSettings, outcome: Any
    ) -> Predictor:
        return LogisticPredictor(parts["linear"].arrays, outcome.classes)
