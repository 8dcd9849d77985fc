"""`key-features`: tissue patterns found without annotation, after Yamamoto et al. 2019."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from coverslip.cohort.outcomes import ClassOutcome, SurvivalOutcome
from coverslip.contract.method import (
    FitContext,
    Input,
    Method,
    Part,
    PartSpec,
    Predictor,
    Range,
    within,
)
from coverslip.core.errors import CoverslipError
from coverslip.core.settings import Settings
from coverslip.methods.shared.classifier import ReferralSettings
from coverslip.nets.schedule import PixelSchedule
from coverslip.reports.sections import Section
from coverslip.slides.settings import Tiling

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.slide_input import SlideInput
    from coverslip.contract.task import Task
    from coverslip.training.saved_model import Model

TILES = "tiles"
Learner = Literal["lasso", "ridge", "svm"]


class AutoencoderTraining(PixelSchedule):
    """An autoencoder, and its schedule."""

    width: int = Field(32, ge=2, le=256, description="channels of its middle layer")
    epochs: int = Field(10, ge=1, le=10_000)
    epoch_tiles: int | None = Field(8000, ge=2)
    learning_rate: float = Field(2e-3, gt=0)
    stain_jitter: float = Field(0.1, ge=0, le=1)


class KeyFeatureSettings(Settings):
    """The `model` section of a key-features study."""

    first: Literal["autoencoder", "encoder"] = Field("autoencoder", description="describes tiles")
    codes: Literal["pooled", "spatial"] = "pooled"
    tiles_per_slide: int = Field(2000, ge=1)
    zoom: int = Field(8, ge=0, le=32, description="of the high magnification; 0 turns it off")
    subpatches: int = Field(16, ge=1, le=1296, description="read from each tile at high zoom")
    features: int = Field(100, ge=2, le=2000)
    restarts: int = Field(4, ge=0, le=20, description="further clusterings, to judge stability")
    softness: float = Field(0.7, ge=0, le=10, description="0: a tile counts for one feature alone")
    shrinkage: float = Field(5, ge=0, description="draws rare features' impact towards 0.5")
    counts: Literal["shares", "tiles"] = "shares"
    learner: Learner = Field("ridge", description="the one that is registered")
    clinical: bool = Field(False, description="the registered model takes cohort.clinical too")
    names_table: str | None = Field(None, description="with the columns feature, name, comment")
    names: dict[str, tuple[str, str]] = Field({}, description="filled from names_table")
    referral: ReferralSettings = ReferralSettings()
    low: AutoencoderTraining = AutoencoderTraining()
    high: AutoencoderTraining = AutoencoderTraining()


_SPACE = {"learning_rate": Range(3e-4, 5e-3, log=True)}


class KeyFeatures(Method[KeyFeatureSettings]):
    """Tiles are clustered into features; a patient's mix of them predicts the outcome."""

    name = "key-features"
    summary = "Finds tissue patterns without annotation, and predicts the outcome from their mix."
    inputs = frozenset({"bags", "pixels"})
    unit = "patient"
    outcome_type = SurvivalOutcome
    settings_type = KeyFeatureSettings
    primary_metric = "auc"
    tiling = {"mpp": 3.6, "tile_px": 128, "min_tissue": 0.75, "stain": "macenko"}  # noqa: RUF012
    explanation = (
        "Each slide stands beside its tiles' impact, which above 0.5 points to the worse outcome,"
        " and which tiles the agreement filter kept."
    )
    patch_sets = {TILES: ("tiles_per_slide", "zoom", "subpatches")}  # noqa: RUF012
    parts = {  # noqa: RUF012
        "low": PartSpec(("low", "codes"), (), within("low", _SPACE), TILES),
        "high": PartSpec(("high", "codes"), (), within("high", _SPACE), TILES),
        "features": PartSpec(("features", "restarts", "softness", "tiles_per_slide"), ("low",)),
        "predictor": PartSpec(
            ("shrinkage", "counts", "learner", "clinical"), ("low", "high", "features")
        ),
    }

    def parse_outcome(self, given: Mapping[str, Any], source: object) -> Any:
        if "classes" not in given:
            return SurvivalOutcome.parse({"horizons_years": (1, 5), **given}, source)
        outcome = ClassOutcome.parse(given, source)
        if len(outcome.classes) != 2:
            raise CoverslipError(
                f"{source} has {len(outcome.classes)} classes, and {self.name} takes two."
            )
        return outcome

    def task(self, outcome: Any) -> Task:
        from coverslip.methods.key_features.task import AtHorizons
        from coverslip.tasks.classification.task import Classification

        return (
            Classification(outcome.classes)
            if isinstance(outcome, ClassOutcome)
            else AtHorizons(outcome)
        )

    def with_files(
        self, settings: KeyFeatureSettings, locate: Callable[[str], Path]
    ) -> KeyFeatureSettings:
        if not settings.names_table:
            return settings
        from coverslip.methods.key_features.names import read_names

        return settings.model_copy(update={"names": read_names(locate(settings.names_table))})

    def reads(self, settings: KeyFeatureSettings, offered: frozenset[Input]) -> frozenset[Input]:
        if "pixels" in offered and settings.first == "autoencoder":
            return frozenset({"pixels"})
        return self.inputs & offered

    def misfits(
        self, settings: KeyFeatureSettings, reads: frozenset[Input], tiling: Tiling
    ) -> list[str]:
        if "bags" not in reads and tiling.tile_px % 16:
            return ["tiling.tile_px must be a multiple of 16 for the autoencoder."]
        return []

    def trains(self, part: str, settings: KeyFeatureSettings, reads: frozenset[Input]) -> bool:
        return {"low": "bags" not in reads, "high": "pixels" in reads and settings.zoom > 0}.get(
            part, True
        )

    def cut(
        self, patch_set: str, slide: SlideInput, settings: KeyFeatureSettings, outcome: Any
    ) -> Mapping[str, np.ndarray]:
        from coverslip.methods.key_features.tiles import extract_tiles

        return extract_tiles(slide, settings)

    def fit(
        self, part: str, data: Dataset, settings: KeyFeatureSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.key_features import autoencoder, codebook
        from coverslip.methods.key_features import train as fitting

        if part in ("low", "high"):
            return autoencoder.fit_level(part, data, settings, context)
        return (codebook.fit_codebook if part == "features" else fitting.fit_predictor)(
            data, settings, context
        )

    def load(
        self, parts: Mapping[str, Part], settings: KeyFeatureSettings, outcome: Any
    ) -> Predictor:
        from coverslip.methods.key_features.predictor import FeaturePredictor

        return FeaturePredictor(parts, settings, outcome)

    def analyse(self, model: Model, data: Dataset, table: pd.DataFrame) -> Iterable[Section]:
        from coverslip.methods.key_features.report import sections

        return sections(model, data, table)
