"""The `tune` section of a study file."""

from pydantic import Field

from coverslip.core.settings import Settings


class TuneSettings(Settings):
    """The hyperparameter search, by nested cross-validation. It ends at the first limit reached."""

    trials: int = Field(0, ge=0, le=10_000, description="for each part, in each fold")
    minutes: float | None = Field(None, gt=0, description="for each part, in each fold")
    parallel: int = Field(1, ge=1, description="above 1, the result depends on timing")
    gpus: float | None = Field(None, ge=0, le=1, description="per model; default: an even share")

    @property
    def searches(self) -> bool:
        return bool(self.trials or self.minutes)
