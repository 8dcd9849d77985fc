"""The `model.referral` section: when a classifier abstains."""

from typing import Literal

from pydantic import Field

from coverslip.core.settings import Settings


class ReferralSettings(Settings):
    """When one of two classes is called, and when the patient is referred instead."""

    rule: Literal["precision", "paper", "none"] = "precision"
    precision: float = Field(0.9, gt=0.5, lt=1, description="for its lower bound in validation")
    min_coverage: float = Field(0.1, ge=0, lt=1, description="of the paper's rule")
