"""`receptor-status`: a patient's class from small random patches, after Seegerer et al. 2020."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from coverslip.contract.method import Baseline, FitContext, Input, Part, PartSpec, Predictor, Range
from coverslip.methods.shared.classifier import Classifier, ReferralSettings
from coverslip.nets.schedule import PixelSchedule
from coverslip.reports.sections import Section
from coverslip.slides.settings import AnnotationSchema, Tiling

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.slide_input import SlideInput
    from coverslip.training.saved_model import Model

PATCHES = "patches"


class EnsembleTraining(PixelSchedule):
    """How the ensemble is trained."""

    backbone: str = Field("resnet18.tv_in1k", description="a ResNet, cut after its third stage")
    pretrained: bool = True
    pooling: Literal["mean", "max", "attention"] = "mean"
    members: int = Field(5, ge=2, le=10, description="networks, each validated on its own share")
    bag_patches: int = Field(128, ge=1, description="drawn from a patient for each training step")
    epochs: int = Field(20, ge=1, le=10_000)
    patience: int | None = Field(5, ge=1)
    batch_size: int = Field(4, ge=2, description="patients")
    learning_rate: float = Field(1e-4, gt=0)
    stain_jitter: float = Field(0.1, ge=0, le=1)


class ReceptorSettings(EnsembleTraining):
    """The `model` section of a receptor-status study."""

    patches_per_slide: int = Field(1024, ge=1, description="all of which a prediction pools")
    svm_backbone: str | None = Field("vgg16.tv_in1k", description="frozen, for the SVM baseline")
    tissue_types: tuple[str, ...] = Field((), description="annotated classes to sum relevance in")
    referral: ReferralSettings = ReferralSettings()


class ReceptorStatus(Classifier[ReceptorSettings]):
    """An ensemble of truncated ResNets, trained end to end on patients' labels."""

    name = "receptor-status"
    summary = "Predicts a patient's class from random patches of H&E, and refers the uncertain."
    inputs = frozenset({"pixels"})
    unit = "patient"
    settings_type = ReceptorSettings
    tiling = {"tile_px": 64, "min_tissue": 0.6, "stain": "vahadane"}  # noqa: RUF012
    explanation = (
        "Each patient's three most telling patches for $last, then three for $first. Under each is"
        " its relevance by LRP, and then SmoothGrad's gradient. Red speaks for $last, blue for"
        " $first, and green for neither; each row has one symmetric scale."
    )
    patch_sets = {PATCHES: ("patches_per_slide",)}  # noqa: RUF012
    parts = {  # noqa: RUF012
        "network": PartSpec(
            tuple(EnsembleTraining.model_fields),
            space={"learning_rate": Range(1e-5, 5e-4, log=True), "stain_jitter": Range(0, 0.3)},
        )
    }

    def misfits(
        self, settings: ReceptorSettings, reads: frozenset[Input], tiling: Tiling
    ) -> list[str]:
        return ["model.epoch_tiles: an epoch here is of patients. Remove it."] * bool(
            settings.epoch_tiles
        )

    def schema(self, settings: ReceptorSettings, outcome: Any) -> AnnotationSchema | None:
        return (
            AnnotationSchema(settings.tissue_types, cells=True, optional=True)
            if settings.tissue_types
            else None
        )

    def cut(
        self, patch_set: str, slide: SlideInput, settings: ReceptorSettings, outcome: Any
    ) -> Mapping[str, np.ndarray]:
        return slide.sample(settings.patches_per_slide)

    def fit(
        self, part: str, data: Dataset, settings: ReceptorSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.receptor_status.train import fit_ensemble

        return fit_ensemble(data, settings, context)

    def load(
        self, parts: Mapping[str, Part], settings: ReceptorSettings, outcome: Any
    ) -> Predictor:
        from coverslip.methods.receptor_status.predictor import PatchPredictor

        return PatchPredictor(parts["network"], settings, outcome.classes)

    def baselines(self, data: Dataset, settings: ReceptorSettings) -> Mapping[str, Baseline]:
        from coverslip.methods.receptor_status.svm import svm_baseline

        return {"svm": svm_baseline(data, settings.svm_backbone)} if settings.svm_backbone else {}

    def analyse(self, model: Model, data: Dataset, table: pd.DataFrame) -> Iterable[Section]:
        from coverslip.methods.receptor_status.report import sections

        return [*super().analyse(model, data, table), *sections(model, data, table)]
