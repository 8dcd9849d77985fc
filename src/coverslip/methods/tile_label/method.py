"""What tile-label declares, and how it is trained and loaded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from coverslip.contract.method import Method, Setup
from coverslip.contract.parts import PartSpec
from coverslip.methods.tile_label.settings import TILE_SPACE, TileLabelSettings, TileTraining
from coverslip.slides.settings import AnnotationSchema
from coverslip.tasks.classification.outcome import ClassOutcome

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.inputs import Input
    from coverslip.contract.parts import FitContext, Part
    from coverslip.contract.patch_set import Patches
    from coverslip.contract.predictor import Predictor
    from coverslip.contract.slide_input import SlideInput
    from coverslip.contract.trained_model import TrainedModel
    from coverslip.reports.sections import Section
    from coverslip.slides.settings import Tiling


class TileLabel(Method[TileLabelSettings]):
    """A timm network, trained end to end."""

    name = "tile-label"
    summary = "Predicts the class of each tile from its pixels."
    inputs = frozenset({"patches", "pixels"})
    unit = "tile"
    explanation = (
        "Each tile stands beside its Integrated Gradients for the predicted class, from a blurred"
        " copy of the tile: bright areas are the details that mattered most."
    )
    outcome_type = ClassOutcome
    settings_type = TileLabelSettings

    def setup(
        self, settings: TileLabelSettings, outcome: Any, inputs: frozenset[Input], tiling: Tiling
    ) -> Setup:
        return Setup(
            {"network": PartSpec((*TileTraining.model_fields, "crop_px"), space=TILE_SPACE)},
            {"tiles": ("purity", "tiles_per_class")},
            AnnotationSchema(outcome.classes),
            problems=settings.referral.problems(outcome.classes),
        )

    def extract_patches(
        self,
        name: str,
        slide: SlideInput,
        annotations: pd.DataFrame | None,
        settings: TileLabelSettings,
        outcome: Any,
    ) -> Patches:
        from coverslip.methods.tile_label.outlines import extract_outlined

        return extract_outlined(slide, annotations, outcome.classes, settings)

    def fit(
        self, part: str, data: Dataset, settings: TileLabelSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.tile_label.train import fit_classifier, labelled_tiles

        return fit_classifier(labelled_tiles(data, settings.crop_px), settings, context)

    def load_predictor(
        self, parts: Mapping[str, Part], settings: TileLabelSettings, outcome: Any
    ) -> Predictor[Any]:
        from coverslip.methods.tile_label.predictor import TilePredictor

        return TilePredictor(parts["network"], outcome.classes, settings)

    def report_sections(
        self, model: TrainedModel, data: Dataset, table: pd.DataFrame
    ) -> Iterable[Section]:
        from coverslip.methods.shared.referral_report import referral_sections

        return referral_sections(model, table, "network")
