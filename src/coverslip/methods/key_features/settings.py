"""The `model` section of a key-features study."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, ValidationInfo, model_validator

from coverslip.core.settings import Settings
from coverslip.methods.shared.referral_settings import ReferralSettings
from coverslip.nets.schedule import PixelSchedule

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

    @model_validator(mode="before")
    @classmethod
    def _with_names(cls, given: Any, info: ValidationInfo) -> Any:
        """Read `names_table` when a study is parsed. A saved model has its `names` already."""
        if not (info.context and isinstance(given, Mapping) and given.get("names_table")):
            return given
        from coverslip.methods.key_features.names import read_names

        return {**given, "names": read_names(info.context(str(given["names_table"])))}
