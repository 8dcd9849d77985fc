"""`slide-label`: a patient's class, from the tile features of all of their slides."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from coverslip.contract.method import Baseline, Choice, FitContext, Part, PartSpec, Predictor, Range
from coverslip.methods.shared.classifier import Classifier, ReferralSettings
from coverslip.nets.schedule import Schedule

if TYPE_CHECKING:
    from coverslip.contract.dataset import Dataset


class SlideLabelSettings(Schedule):
    """The `model` section of a slide-label study."""

    pooling: Literal["attention", "mean", "max"] = "attention"
    members: int = Field(5, ge=2, le=10, description="networks, each validated on its own share")
    hidden: int = Field(32, ge=2, le=1024)
    dropout: float = Field(0.25, ge=0, lt=1)
    penalty: float | None = Field(None, gt=0, description="ridge; default: chosen on inner folds")
    max_tiles: int = Field(512, ge=1, description="tiles drawn from a bag for each training step")
    referral: ReferralSettings = ReferralSettings()


class SlideLabel(Classifier[SlideLabelSettings]):
    """An ensemble of multiple-instance networks, calibrated on inner folds."""

    name = "slide-label"
    summary = "Predicts a patient's class from the tile features of all of their slides."
    inputs = frozenset({"bags"})
    unit = "patient"
    folds = 10  # fits are cheap, and a fold's model should see nearly all that the final one does
    settings_type = SlideLabelSettings
    explanation = (
        "Attention shows which tiles the model weighed, not which way they pointed; the tile score"
        " shows the direction. A model that pools by mean or maximum has a tile score only."
    )
    parts = {  # noqa: RUF012
        "network": PartSpec(
            tuple(key for key in SlideLabelSettings.model_fields if key != "referral"),
            space={
                "learning_rate": Range(3e-4, 5e-3, log=True),
                "dropout": Range(0, 0.5),
                "hidden": Choice((16, 32, 64)),
            },
        )
    }

    def fit(
        self, part: str, data: Dataset, settings: SlideLabelSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.slide_label.train import fit_ensemble

        return fit_ensemble(data, settings, context)

    def load(
        self, parts: Mapping[str, Part], settings: SlideLabelSettings, outcome: Any
    ) -> Predictor:
        from coverslip.methods.slide_label.predictor import BagPredictor

        return BagPredictor(parts["network"], settings, outcome.classes)

    def baselines(self, data: Dataset, settings: SlideLabelSettings) -> Mapping[str, Baseline]:
        import pandas as pd

        return {"linear": Baseline(pd.DataFrame(data.bag_means()).rename(columns=str))}
