"""The `outcome` section of a nodal-burden study."""

from __future__ import annotations

from bisect import bisect_right
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from coverslip.contract.outcome import Outcome
from coverslip.tasks.survival.outcome import SurvivalOutcome

if TYPE_CHECKING:
    from coverslip.cohort.columns import ColumnParser
    from coverslip.contract.task import Task

READING = "reading:"


class NodalOutcome(Outcome):
    """A patient's number of positive nodes, other readings of it, and optionally survival."""

    required = ("reference",)
    sums_over_slides = True

    column: str
    readings: dict[str, str] = Field({}, description="a reading's name: its column of counts")
    stages: dict[str, int] = Field(
        {"N0": 0, "N1": 1, "N2": 3, "N3a": 7, "N3b": 16}, description="the fewest positive nodes"
    )
    survival: SurvivalOutcome | None = None

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        counts = sorted(self.stages.values())
        if len(set(counts)) < max(2, len(counts)) or counts[0] != 0:
            raise ValueError("stages need different counts, the lowest of them 0")
        return self

    @property
    def stage_names(self) -> list[str]:
        return sorted(self.stages, key=lambda name: self.stages[name])

    def stage(self, positive: float) -> str:
        """Give the N stage for a number of positive nodes."""
        return self.stage_names[bisect_right(sorted(self.stages.values()), positive) - 1]

    def read(self, parser: ColumnParser) -> None:
        counts, rows = parser.measured(self.column, 0, 500), parser.parsed.rows
        parser.keep("reference", self.column, counts)
        rows["reference_group"] = counts.map(self.stage, na_action="ignore")
        for reading, name in self.readings.items():
            parser.keep(READING + reading, name, parser.number(name, 0, 500))
        if self.survival:
            self.survival.read(parser)
            rows["excluded"] = None  # whoever has no survival can still be staged
            rows["event"] = rows["event"].astype(float)

    def task(self) -> Task:
        from coverslip.methods.nodal_burden.task import NodalStaging

        return NodalStaging(sorted(self.stages.values()))
