"""What stands between the bag model and each kind of outcome.

A head names the targets to learn, calibrates on the training patients' out-of-fold outputs, and
turns a new patient's outputs into a row of predictions.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from coverslip.contract.parts import Part
from coverslip.methods.bag_model.targets import Target
from coverslip.methods.shared.referral import DecisionRule, calibration_info
from coverslip.methods.shared.referral_settings import ReferralSettings
from coverslip.stats.calibration import calibrated
from coverslip.stats.metrics import binary_auc
from coverslip.stats.regression import conformal_offsets
from coverslip.tasks.classification.columns import class_columns, class_indices
from coverslip.tasks.multilabel.columns import DECISION, LABEL, PROBABILITY
from coverslip.tasks.multilabel.outcome import MultiLabelOutcome
from coverslip.tasks.regression.outcome import ContinuousOutcome

TILE_SCORE, _MOST_DRAWN, _LONGEST_NAME = "tile_score", 3, 20
# A heatmap's target, and how that target's outputs for rows of tiles map to a scale from 0 to 1.
Heatmap = tuple[int, Callable[[np.ndarray], np.ndarray]]


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name)[:_LONGEST_NAME]


class Head(ABC):
    """A fitted head. `info` holds what `calibrate` gave."""

    def __init__(self, outcome: Any, info: Mapping[str, Any], referral: ReferralSettings) -> None:
        self.outcome, self.info, self.referral = outcome, info, referral

    @staticmethod
    @abstractmethod
    def targets(outcome: Any, units: pd.DataFrame) -> list[Target]:
        """Give what the bag model is to learn of these patients."""

    @staticmethod
    @abstractmethod
    def calibrate(
        outcome: Any, targets: Sequence[Target], outputs: Sequence[np.ndarray]
    ) -> dict[str, Any]:
        """Fit to each target's out-of-fold `outputs`, and give the result as JSON values."""

    @abstractmethod
    def row(self, outputs: Sequence[np.ndarray], complete: bool = True) -> dict[str, Any]:
        """Turn one patient's outputs, for each target, into `score` and the other columns.

        Unless the patient's inputs were `complete`, any decision is to refer.
        """

    @abstractmethod
    def heatmaps(self, outputs: Sequence[np.ndarray]) -> dict[str, Heatmap]:
        """Say what to draw for a patient with these `outputs`, by names for its files."""


class ClassHead(Head):
    """Probabilities by Platt scaling, and a decision where there are two classes."""

    @staticmethod
    def targets(outcome: Any, units: pd.DataFrame) -> list[Target]:
        labels = class_indices(units["label"], outcome.classes)
        return [Target(labels, len(outcome.classes), outcome.ordered)]

    @staticmethod
    def calibrate(
        outcome: Any, targets: Sequence[Target], outputs: Sequence[np.ndarray]
    ) -> dict[str, Any]:
        return calibration_info(outputs[0], targets[0].values)

    @cached_property
    def _rule(self) -> DecisionRule:
        return DecisionRule(Part(info=self.info), self.outcome.classes, self.referral)

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        return calibrated(logits, np.array(self.info["scaling"]))

    def score(self, logits: np.ndarray) -> np.ndarray:
        """Give the `score` of each row of logits."""
        return class_columns(self._probabilities(logits), self.outcome.classes)["score"]

    def row(self, outputs: Sequence[np.ndarray], complete: bool = True) -> dict[str, Any]:
        return self._rule.columns(self._probabilities(outputs[0]), complete)

    def heatmaps(self, outputs: Sequence[np.ndarray]) -> dict[str, Heatmap]:
        """Draw the score. Unordered classes have no scale, so of them draw the predicted one."""
        if len(self.outcome.classes) == 2 or self.outcome.ordered:
            return {TILE_SCORE: (0, self.score)}
        best = int(self._probabilities(outputs[0]).argmax())
        name = f"score_{_plain(self.outcome.classes[best])}"
        return {name: (0, lambda logits: self._probabilities(logits)[:, best])}


class NumberHead(Head):
    """A value with a conformal prediction interval. Neither is negative unless a true one was."""

    @staticmethod
    def targets(outcome: Any, units: pd.DataFrame) -> list[Target]:
        return [Target(units["reference"].to_numpy(float))]

    @staticmethod
    def calibrate(
        outcome: Any, targets: Sequence[Target], outputs: Sequence[np.ndarray]
    ) -> dict[str, Any]:
        values = targets[0].values
        return {
            "interval": list(conformal_offsets(values - outputs[0][:, 0], outcome.interval)),
            "signed": bool(values.min() < 0),
            "usual": [values.mean() + side * 2 * values.std() for side in (-1, 1)],
        }

    def row(self, outputs: Sequence[np.ndarray], complete: bool = True) -> dict[str, Any]:
        below, above = self.info["interval"]
        values = outputs[0][0] + np.array([0, min(below, 0), max(above, 0)])
        values = values if self.info["signed"] else values.clip(0)
        return dict(zip(("score", "score_low", "score_high"), values.tolist(), strict=True))

    def heatmaps(self, outputs: Sequence[np.ndarray]) -> dict[str, Heatmap]:
        low, high = self.info["usual"]
        return {TILE_SCORE: (0, lambda values: (values[:, 0] - low) / (high - low))}


class MultiLabelHead(Head):
    """A `ClassHead` for each target, fitted to the patients who have its label."""

    @staticmethod
    def targets(outcome: Any, units: pd.DataFrame) -> list[Target]:
        return [Target(units[LABEL + name].to_numpy(float), 2) for name in outcome.column]

    @staticmethod
    def calibrate(
        outcome: Any, targets: Sequence[Target], outputs: Sequence[np.ndarray]
    ) -> dict[str, Any]:
        calibrations, aucs = [], []
        for target, output in zip(targets, outputs, strict=True):
            known = ~np.isnan(target.values)
            labels, logits = target.values[known].astype(int), output[known]
            calibrations.append(calibration_info(logits, labels))
            auc = binary_auc(labels == 1, logits[:, 1] - logits[:, 0])
            aucs.append(auc(np.ones((1, len(labels))))[0])
        best = np.argsort(-np.array(aucs), kind="stable")[:_MOST_DRAWN]
        return {"calibrations": calibrations, "drawn": best.tolist()}

    @cached_property
    def _heads(self) -> list[ClassHead]:
        return [ClassHead(self.outcome, own, self.referral) for own in self.info["calibrations"]]

    def row(self, outputs: Sequence[np.ndarray], complete: bool = True) -> dict[str, Any]:
        rows = {
            name: head.row([logits], complete)
            for name, head, logits in zip(self.outcome.column, self._heads, outputs, strict=True)
        }
        return {
            "score": np.mean([own["score"] for own in rows.values()]),
            **{PROBABILITY + name: own["score"] for name, own in rows.items()},
            **{DECISION + name: own["decision"] for name, own in rows.items() if "decision" in own},
        }

    def heatmaps(self, outputs: Sequence[np.ndarray]) -> dict[str, Heatmap]:
        """Draw the few targets that were best predicted in training."""
        names = [_plain(name) for name in self.outcome.column]
        return {
            f"score_{rank}_{names[target]}": (target, self._heads[target].score)
            for rank, target in enumerate(self.info["drawn"], start=1)
        }


def head_for(outcome: Any) -> type[Head]:
    """Choose the head for a study's outcome."""
    if isinstance(outcome, MultiLabelOutcome):
        return MultiLabelHead
    return NumberHead if isinstance(outcome, ContinuousOutcome) else ClassHead
