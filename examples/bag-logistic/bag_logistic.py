"""A method in a package of its own: logistic regression on the mean of a patient's tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import softmax

from coverslip.methods import (
    Case,
    ClassOutcome,
    Dataset,
    FitContext,
    Input,
    Method,
    Overlay,
    Part,
    PartSpec,
    Prediction,
    Predictor,
    Range,
    Settings,
    Setup,
    Tiling,
    by_slide,
    class_columns,
    class_indices,
)


class LogisticSettings(Settings):
    """The study's `model` section."""

    penalty: float = Field(0.1, gt=0)


@dataclass
class LogisticPredictor(Predictor[np.ndarray]):
    """A weight for each feature and class. A prediction's details are the patient's tiles."""

    arrays: Mapping[str, np.ndarray]
    classes: Sequence[str]

    def _probabilities(self, features: np.ndarray) -> np.ndarray:
        return softmax(features @ self.arrays["weight"] + self.arrays["bias"], axis=-1)

    def predict(self, case: Case) -> Prediction[np.ndarray]:
        bags = case.bags(width=len(self.arrays["weight"]))
        tiles = np.concatenate(bags, dtype=float)
        row = class_columns(self._probabilities(tiles.mean(axis=0)), self.classes)
        return Prediction(row, [bag.mean(axis=0, dtype=float) for bag in bags], tiles)

    def overlays(self, case: Case, details: np.ndarray) -> list[Overlay]:
        return by_slide({"tile_score": self._probabilities(details)[:, -1]}, case.slides)


class BagLogistic(Method[LogisticSettings]):
    """What the entry point names."""

    name = "bag-logistic"
    summary = "Predicts a patient's class from the mean of their tile features."
    explanation = "Each tile is scored as if it were the whole slide."
    inputs = frozenset({"bags"})
    unit = "patient"
    outcome_type = ClassOutcome
    settings_type = LogisticSettings

    def setup(
        self, settings: LogisticSettings, outcome: Any, inputs: frozenset[Input], tiling: Tiling
    ) -> Setup:
        space = {"penalty": Range(0.01, 10, log=True)}
        return Setup({"linear": PartSpec(("penalty",), space=space)})

    def fit(
        self, part: str, data: Dataset, settings: LogisticSettings, context: FitContext
    ) -> Part:
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import cross_val_score

        x, y = data.bag_means(), class_indices(data.units["label"], data.outcome.classes)
        learner = LogisticRegression(C=1 / settings.penalty, max_iter=1000)
        loss = -cross_val_score(learner, x, y, scoring="neg_log_loss", cv=3).mean()
        context.on_epoch(1, {"val_loss": loss})  # what a search minimises
        learner.fit(x, y)
        first = (int(len(learner.coef_) == 1), 0)  # of two classes, the first has no weights
        weight, bias = np.pad(learner.coef_.T, ((0, 0), first)), np.pad(learner.intercept_, first)
        return Part({"weight": weight, "bias": bias})

    def load_predictor(
        self, parts: Mapping[str, Part], settings: LogisticSettings, outcome: Any
    ) -> LogisticPredictor:
        return LogisticPredictor(parts["linear"].arrays, outcome.classes)
