"""Abstention for any classifier: calling a class where it is confident, and referring the rest."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from coverslip.contract.parts import Part
from coverslip.methods.shared.referral_settings import ReferralSettings
from coverslip.nets.training import to_arrays
from coverslip.stats.calibration import calibrated, fit_scaling
from coverslip.stats.thresholds import paper_threshold, safe_threshold, sensitive_threshold
from coverslip.tasks.classification.columns import REFER, THRESHOLD, class_columns

_ROUNDING = 1e-6  # of the stored validation probabilities


def calibration_info(logits: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """Fit Platt scaling on validation logits, for a part's `info`.

    With two classes, the sorted validation probabilities are kept too, so that any rule can set its
    thresholds.
    """
    scaling = fit_scaling(logits, labels)
    probability = calibrated(logits, scaling)[:, -1].round(6)
    validation = [np.sort(probability[labels == k]).tolist() for k in (0, 1)]
    kept = {"validation": validation} if logits.shape[1] == 2 else {}
    return {"scaling": scaling.tolist(), **kept}


def calibration_part(
    network: torch.nn.Module, info: Mapping[str, Any], logits: np.ndarray, labels: np.ndarray
) -> Part:
    """Store a network with its `calibration_info`."""
    return Part(to_arrays(network), {**info, **calibration_info(logits, labels)})


class DecisionRule:
    """Calls one of two classes from its probability in `thresholds`, or else abstains.

    Set to a sensitivity, it calls the first class below the probability `screening` of the second.
    The others are predicted to be of the second, and are referred for the real test.
    """

    def __init__(self, part: Part, classes: Sequence[str], settings: ReferralSettings) -> None:
        self._classes, self.thresholds = classes, list[float]()
        self.screening: float | None = None
        if settings.sensitivity is not None:
            positives = np.array(part.info["validation"][1])
            self.screening = sensitive_threshold(positives, settings.sensitivity)
        elif "validation" in part.info and settings.rule != "none":
            positive = np.concatenate(part.info["validation"])
            labels = np.repeat([0, 1], list(map(len, part.info["validation"])))
            for k, scores in enumerate((1 - positive, positive)):
                if settings.rule == "precision":
                    found = safe_threshold(scores, labels == k, settings.precision)
                elif k == 0:  # the paper calls positives only
                    found = np.inf
                else:
                    found = paper_threshold(scores, labels == k, settings.min_coverage)
                self.thresholds.append(found)

    def columns(self, probabilities: np.ndarray, complete: bool = True) -> dict[str, Any]:
        """Give `class_columns` with the `decision`, for one case or for rows of probabilities.

        A case whose inputs are not `complete` is referred, as the thresholds do not vouch for it.
        """
        found = class_columns(probabilities, self._classes)
        if self.screening is not None:
            kept = (probabilities[..., 1] >= self.screening - _ROUNDING) | (not complete)
            found["predicted"] = np.array(self._classes, object)[kept.astype(int)]
            called, found[THRESHOLD] = np.where(kept, -1, 0), self.screening
        elif self.thresholds:
            sure = (probabilities >= np.array(self.thresholds) - _ROUNDING) & complete
            called = np.where(sure.sum(axis=-1) == 1, sure.argmax(axis=-1), -1)
        else:
            return found
        decision = np.array([*self._classes, REFER], object)[called]
        return {
            "score": found["score"],
            "predicted": found["predicted"],
            "decision": decision,
        } | found
