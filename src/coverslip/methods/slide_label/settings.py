"""The `model` section of a slide-label study."""

from typing import Literal

from pydantic import Field

from coverslip.methods.shared.referral_settings import ReferralSettings
from coverslip.nets.schedule import Schedule


class SlideLabelSettings(Schedule):
    """The `model` section of a slide-label study."""

    pooling: Literal["attention", "mean", "max"] = "attention"
    members: int = Field(5, ge=2, le=10, description="networks, each with its own inner fold")
    hidden: int = Field(32, ge=2, le=1024)
    dropout: float = Field(0.25, ge=0, lt=1)
    penalty: float | None = Field(None, gt=0, description="ridge; default: chosen on inner folds")
    max_tiles: int = Field(512, ge=1, description="tiles drawn from a bag for each training step")
    referral: ReferralSettings = ReferralSettings()
