"""What key-features declares, and how it is trained and loaded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from coverslip.contract.method import Method, Setup
from coverslip.contract.parts import PartSpec, Range, within
from coverslip.methods.key_features.outcome import HorizonOutcome
from coverslip.methods.key_features.settings import TILES, KeyFeatureSettings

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
_SPACE = {"learning_rate": Range(3e-4, 5e-3, log=True)}


class KeyFeatures(Method[KeyFeatureSettings]):
    """Tiles are clustered into features; a patient's mix of them predicts the outcome."""

    name = "key-features"
    summary = "Finds tissue patterns without annotation, and predicts the outcome from their mix."
    inputs = frozenset({"bags", "pixels"})
    unit = "patient"
    explanation = (
        "Each slide stands beside its tiles' impact, which above 0.5 points to the worse outcome,"
        " and which tiles the agreement filter kept."
    )
    outcome_type = HorizonOutcome
    settings_type = KeyFeatureSettings
    defaults: ClassVar = {
        "tiling": {"mpp": 3.6, "tile_px": 128, "min_tissue": 0.75, "stain": "macenko"}
    }

    def setup(
        self, settings: KeyFeatureSettings, outcome: Any, inputs: frozenset[Input], tiling: Tiling
    ) -> Setup:
        autoencodes = "pixels" in inputs and (
            settings.first == "autoencoder" or "bags" not in inputs
        )
        zooms = "pixels" in inputs and settings.zoom > 0
        problem = "tiling.tile_px must be a multiple of 16 for the autoencoder."
        parts = {
            "low": PartSpec(("low", "codes"), (), within("low", _SPACE), TILES, autoencodes),
            "high": PartSpec(("high", "codes"), (), within("high", _SPACE), TILES, zooms),
            "features": PartSpec(("features", "restarts", "softness", "tiles_per_slide"), ("low",)),
            "predictor": PartSpec(
                ("shrinkage", "counts", "learner", "clinical"), ("low", "high", "features")
            ),
        }
        return Setup(
            parts,
            {TILES: ("tiles_per_slide", "zoom", "subpatches")},
            unused_inputs=frozenset({"bags"} if autoencodes else ()),
            problems=[problem] if autoencodes and tiling.tile_px % 16 else [],
        )

    def extract_patches(
        self,
        name: str,
        slide: SlideInput,
        annotations: pd.DataFrame | None,
        settings: KeyFeatureSettings,
        outcome: Any,
    ) -> Patches:
        from coverslip.methods.key_features.tiles import extract_tiles

        return extract_tiles(slide, settings)

    def fit(
        self, part: str, data: Dataset, settings: KeyFeatureSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.key_features.autoencoder import fit_level
        from coverslip.methods.key_features.codebook import fit_codebook
        from coverslip.methods.key_features.train import fit_predictor

        if part in ("low", "high"):
            return fit_level(part, data, settings, context)
        return (fit_codebook if part == "features" else fit_predictor)(data, settings, context)

    def load_predictor(
        self, parts: Mapping[str, Part], settings: KeyFeatureSettings, outcome: Any
    ) -> Predictor[Any]:
        from coverslip.methods.key_features.predictor import FeaturePredictor

        return FeaturePredictor(parts, settings, outcome)

    def report_sections(
        self, model: TrainedModel, data: Dataset, table: pd.DataFrame
    ) -> Iterable[Section]:
        from coverslip.methods.key_features.report import sections

        return sections(model, data, table)
