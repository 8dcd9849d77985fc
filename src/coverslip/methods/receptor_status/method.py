"""What receptor-status declares, and how it is trained and loaded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from coverslip.contract.method import Method, Setup
from coverslip.contract.parts import PartSpec, Range
from coverslip.methods.receptor_status.settings import PATCHES, EnsembleTraining, ReceptorSettings
from coverslip.slides.settings import AnnotationSchema
from coverslip.tasks.classification.outcome import ClassOutcome

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.contract.case import Case
    from coverslip.contract.dataset import Dataset
    from coverslip.contract.inputs import Input
    from coverslip.contract.method import Baseline
    from coverslip.contract.parts import FitContext, Part
    from coverslip.contract.patch_set import Patches
    from coverslip.contract.predictor import Predictor
    from coverslip.contract.slide_input import SlideInput
    from coverslip.contract.trained_model import TrainedModel
    from coverslip.reports.sections import Section
    from coverslip.slides.settings import Tiling


class ReceptorStatus(Method[ReceptorSettings]):
    """An ensemble of truncated ResNets, trained end to end on patients' labels."""

    name = "receptor-status"
    summary = "Predicts a patient's class from random patches of H&E, and refers the uncertain."
    inputs = frozenset({"pixels"})
    unit = "patient"
    explanation = (
        "Each patient's three strongest patches for $last, then three for $first. Under each is"
        " its relevance by LRP, and then SmoothGrad's gradient. Red speaks for $last, blue for"
        " $first, and green for neither; each row has one symmetric scale."
    )
    outcome_type = ClassOutcome
    settings_type = ReceptorSettings
    defaults: ClassVar = {"tiling": {"tile_px": 64, "min_tissue": 0.6, "stain": "vahadane"}}

    def setup(
        self, settings: ReceptorSettings, outcome: Any, inputs: frozenset[Input], tiling: Tiling
    ) -> Setup:
        space = {"learning_rate": Range(1e-5, 5e-4, log=True), "stain_jitter": Range(0, 0.3)}
        types = settings.tissue_types
        problem = "model.epoch_tiles: an epoch here is of patients. Remove it."
        return Setup(
            {"network": PartSpec(tuple(EnsembleTraining.model_fields), space=space)},
            {PATCHES: ("patches_per_slide",)},
            AnnotationSchema(types, cells=True, optional=True) if types else None,
            problems=([problem] if settings.epoch_tiles else [])
            + settings.referral.problems(outcome.classes),
        )

    def extract_patches(
        self,
        name: str,
        slide: SlideInput,
        annotations: pd.DataFrame | None,
        settings: ReceptorSettings,
        outcome: Any,
    ) -> Patches:
        from coverslip.contract.patch_set import Patches

        return Patches(slide.sample(settings.patches_per_slide))

    def fit(
        self, part: str, data: Dataset, settings: ReceptorSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.receptor_status.train import fit_ensemble

        return fit_ensemble(data, settings, context)

    def load_predictor(
        self, parts: Mapping[str, Part], settings: ReceptorSettings, outcome: Any
    ) -> Predictor[Any]:
        from coverslip.methods.receptor_status.predictor import PatchPredictor

        return PatchPredictor(parts["network"], settings, outcome.classes)

    def baselines(
        self, cases: Sequence[Case], settings: ReceptorSettings, outcome: Any
    ) -> Mapping[str, Baseline]:
        from coverslip.methods.receptor_status.svm import svm_baseline

        backbone = settings.svm_backbone
        return {"svm": svm_baseline(cases, outcome.classes, backbone)} if backbone else {}

    def report_sections(
        self, model: TrainedModel, data: Dataset, table: pd.DataFrame
    ) -> Iterable[Section]:
        from coverslip.methods.receptor_status.report import sections
        from coverslip.methods.shared.referral_report import referral_sections

        return [*referral_sections(model, table, "network"), *sections(model, data, table)]
