"""`tile-label`: a classifier of tiles, fine-tuned on folders of labelled ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field

from coverslip.methods.classifier import Classifier
from coverslip.methods.contract import FitContext, Part, PartSpec, Predictor, Range
from coverslip.nets.schedule import Schedule

if TYPE_CHECKING:
    from coverslip.methods.dataset import Dataset


class TileLabelSettings(Schedule):
    """The `model` section of a tile-label study."""

    backbone: str = Field("mobilenetv2_100.ra_in1k", description="a timm name or folder")
    pretrained: bool = True
    epochs: int = Field(6, ge=1, le=10_000)
    anneal: bool = True


class TileLabel(Classifier[TileLabelSettings]):
    """A timm network, trained end to end."""

    name = "tile-label"
    summary = "Predicts the class of each tile from its pixels."
    inputs = frozenset({"patches"})
    unit = "tile"
    settings_type = TileLabelSettings
    explanation = (
        "Each tile stands beside its Integrated Gradients for the predicted class, from a blurred"
        " copy of the tile: bright areas are the details that mattered most."
    )
    parts = {  # noqa: RUF012
        "network": PartSpec(
            tuple(TileLabelSettings.model_fields),
            space={
                "learning_rate": Range(1e-4, 3e-3, log=True),
                "weight_decay": Range(1e-3, 0.3, log=True),
            },
        )
    }

    def fit(
        self, part: str, data: Dataset, settings: TileLabelSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.tile_label.fitting import fit_classifier

        return fit_classifier(data, settings, context)

    def load(
        self, parts: Mapping[str, Part], settings: TileLabelSettings, outcome: Any
    ) -> Predictor:
        from coverslip.methods.tile_label.predictor import TilePredictor

        return TilePredictor(parts["network"], outcome.classes)
