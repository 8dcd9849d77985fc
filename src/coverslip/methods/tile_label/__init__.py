"""`tile-label`: a classifier of tiles, from folders of labelled ones or from outlined regions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field

from coverslip.contract.method import FitContext, Part, PartSpec, Predictor, Range
from coverslip.methods.shared.classifier import Classifier, ReferralSettings
from coverslip.nets.schedule import PixelSchedule
from coverslip.slides.settings import AnnotationSchema

if TYPE_CHECKING:
    import numpy as np

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.slide_input import SlideInput


class TileBackbone(PixelSchedule):
    """A tile network, and its schedule."""

    backbone: str = Field("mobilenetv2_100.ra_in1k", description="a timm name or folder")
    pretrained: bool = True
    stride: int | None = Field(None, ge=4, le=32, description="cut the backbone at this stride")
    epochs: int = Field(6, ge=1, le=10_000)


class TileTraining(TileBackbone):
    """How a tile classifier is trained."""

    balanced: bool = Field(True, description="draw each class as often")


class TileLabelSettings(TileTraining):
    """The `model` section of a tile-label study."""

    crop_px: int | None = Field(None, ge=16, description="learn from random crops of each tile")
    purity: float = Field(0.75, gt=0.5, le=1, description="of a tile, within its class's outlines")
    tiles_per_class: int = Field(200, ge=1, description="the most that are cut from one slide")
    views: int = Field(1, ge=1, le=8, description="orientations that a prediction averages")
    referral: ReferralSettings = ReferralSettings()


SPACE = {"learning_rate": Range(1e-4, 3e-3, log=True), "weight_decay": Range(1e-3, 0.3, log=True)}


class TileLabel(Classifier[TileLabelSettings]):
    """A timm network, trained end to end."""

    name = "tile-label"
    summary = "Predicts the class of each tile from its pixels."
    inputs = frozenset({"patches", "pixels"})
    unit = "tile"
    settings_type = TileLabelSettings
    explanation = (
        "Each tile stands beside its Integrated Gradients for the predicted class, from a blurred"
        " copy of the tile: bright areas are the details that mattered most."
    )
    patch_sets = {"tiles": ("purity", "tiles_per_class")}  # noqa: RUF012
    parts = {"network": PartSpec((*TileTraining.model_fields, "crop_px"), space=SPACE)}  # noqa: RUF012

    def schema(self, settings: TileLabelSettings, outcome: Any) -> AnnotationSchema:
        return AnnotationSchema(outcome.classes)

    def cut(
        self, patch_set: str, slide: SlideInput, settings: TileLabelSettings, outcome: Any
    ) -> Mapping[str, np.ndarray]:
        from coverslip.methods.tile_label.outlines import extract_outlined

        return extract_outlined(slide, outcome.classes, settings)

    def fit(
        self, part: str, data: Dataset, settings: TileLabelSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.tile_label.train import fit_classifier, labelled_tiles

        return fit_classifier(labelled_tiles(data, settings.crop_px), settings, context)

    def load(
        self, parts: Mapping[str, Part], settings: TileLabelSettings, outcome: Any
    ) -> Predictor:
        from coverslip.methods.tile_label.predictor import TilePredictor

        return TilePredictor(parts["network"], outcome.classes, settings)
