"""The `outcome` section of a cell-detection study."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from coverslip.cohort.labels import require_distinct
from coverslip.contract.outcome import Outcome

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.contract.task import Task


class CellOutcome(Outcome):
    """Cells of some classes, marked in annotations."""

    classes: tuple[str, ...] = Field(min_length=1)
    match_um: float = Field(3.0, gt=0, description="how near a detection must be to its cell")

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct(self.classes)
        return self

    def task(self) -> Task:
        from coverslip.methods.cell_detection.task import Detection

        return Detection(self.classes)

    def describe(self, row: pd.Series) -> str:
        marked, matched = row["marked:any class"], row["matched:any class"]
        return f"{marked} marked cells, of which {matched} were found"
