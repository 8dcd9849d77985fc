"""The `model.referral` section: when a classifier abstains."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from coverslip.core.settings import Settings


class ReferralSettings(Settings):
    """When one of two classes is called, and when the patient is referred instead."""

    rule: Literal["precision", "paper", "sensitivity", "none"] = "precision"
    precision: float = Field(0.9, gt=0.5, lt=1, description="for its lower bound in validation")
    min_coverage: float = Field(0.1, ge=0, lt=1, description="of the paper's rule")
    sensitivity: float | None = Field(None, ge=0.5, lt=1, description="for the second class")

    @model_validator(mode="before")
    @classmethod
    def _sensitivity_implies_its_rule(cls, given: Any) -> Any:
        wanted = isinstance(given, Mapping) and given.get("sensitivity") is not None
        return {"rule": "sensitivity", **given} if wanted else given

    @model_validator(mode="after")
    def _sensitivity_goes_with_its_rule(self) -> Self:
        if self.rule == "sensitivity" and self.sensitivity is None:
            raise ValueError("give the sensitivity that you want, such as `sensitivity: 0.95`")
        if self.rule != "sensitivity" and self.sensitivity is not None:
            raise ValueError(f"sensitivity has no effect under the rule {self.rule}. Remove one")
        return self

    def problems(self, classes: Sequence[str]) -> list[str]:
        """Say why these settings cannot serve an outcome with these classes, if so."""
        if self.sensitivity is None or len(classes) == 2:
            return []
        return [
            "model.referral.sensitivity: it needs an outcome of two classes. Make two with"
            " outcome.merge or outcome.cutoff, or remove it."
        ]
