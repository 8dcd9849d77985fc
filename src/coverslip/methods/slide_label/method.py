"""What slide-label declares, and how it is trained and loaded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from coverslip.contract.method import Baseline, Method, Setup
from coverslip.methods.shared.referral_settings import ReferralSettings
from coverslip.methods.slide_label.outcome import PatientOutcome
from coverslip.methods.slide_label.settings import SlideLabelSettings
from coverslip.tasks.multilabel.outcome import MultiLabelOutcome

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.contract.case import Case
    from coverslip.contract.dataset import Dataset
    from coverslip.contract.inputs import Input
    from coverslip.contract.parts import FitContext, Part
    from coverslip.contract.predictor import Predictor
    from coverslip.contract.trained_model import TrainedModel
    from coverslip.reports.sections import Section
    from coverslip.slides.settings import Tiling


class SlideLabel(Method[SlideLabelSettings]):
    """A blend of multiple-instance learning (MIL) models, calibrated on inner folds."""

    name = "slide-label"
    summary = "Predicts a patient's outcome from the tile features of all of their slides."
    inputs = frozenset({"bags"})
    unit = "patient"
    explanation = (
        "The tile score shows which way each tile pushed the prediction. Attention, where a network"
        " has any that is not flat, shows which tiles it weighed."
    )
    outcome_type = PatientOutcome
    settings_type = SlideLabelSettings
    # Training is cheap, and a fold model should see nearly all that the final model does.
    defaults: ClassVar = {"split": {"folds": 10}}

    def setup(
        self, settings: SlideLabelSettings, outcome: Any, inputs: frozenset[Input], tiling: Tiling
    ) -> Setup:
        if classes := getattr(outcome, "classes", ()):
            problems = settings.referral.problems(classes)
        elif settings.referral != ReferralSettings():
            problems = ["model.referral: a number has no calls. Remove it, or use outcome.cutoff."]
        else:
            problems = []
        return Setup({"network": settings.part_spec()}, problems=problems)

    def fit(
        self, part: str, data: Dataset, settings: SlideLabelSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.slide_label.train import fit_calibrated

        return fit_calibrated(data, settings, context)

    def load_predictor(
        self, parts: Mapping[str, Part], settings: SlideLabelSettings, outcome: Any
    ) -> Predictor[Any]:
        from coverslip.methods.slide_label.predictor import BagPredictor

        return BagPredictor(parts["network"], settings, outcome)

    def baselines(
        self, cases: Sequence[Case], settings: SlideLabelSettings, outcome: Any
    ) -> Mapping[str, Baseline]:
        import numpy as np
        import pandas as pd

        means = pd.DataFrame(np.array([case.bag_mean() for case in cases]))
        return {"linear": Baseline(means.rename(columns=str))}

    def report_sections(
        self, model: TrainedModel, data: Dataset, table: pd.DataFrame
    ) -> Iterable[Section]:
        from coverslip.methods.bag_model.report import candidate_sections
        from coverslip.methods.shared.referral_report import referral_sections
        from coverslip.methods.slide_label.report import target_sections

        if isinstance(model.outcome, MultiLabelOutcome):
            yield from target_sections(model, table)
            yield from candidate_sections(model, "network", model.outcome.column)
        else:
            yield from candidate_sections(model, "network")
            yield from referral_sections(model, table, "network")
