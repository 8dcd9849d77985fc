"""The `tune` section of a study file."""

from pydantic import Field

from coverslip.core.settings import Settings


class TuneSettings(Settings):
    """The search that precedes each fit. It ends at whichever limit comes first."""

    trials: int = Field(0, ge=0, le=10_000, description="for each part of each fit")
    minutes: float | None = Field(None, gt=0, description="for each part of each fit")
    parallel: int = Field(1, ge=1, description="above 1, the result depends on timing")
    gpus: float | None = Field(None, ge=0, le=1, description="for each fit; default: an even share")

    @property
    def searches(self) -> bool:
        return bool(self.trials or self.minutes)
