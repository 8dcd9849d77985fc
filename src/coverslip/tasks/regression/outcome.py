"""The `outcome` section of a study that predicts a number."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from coverslip.cohort.ranges import quantile_groups
from coverslip.contract.outcome import Outcome

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.cohort.columns import ColumnParser
    from coverslip.contract.task import Task


class ContinuousOutcome(Outcome):
    """A number, such as an age or a proliferation index. The score is in the column's own unit."""

    required = ("reference",)

    column: str
    continuous: bool = True
    exclude: tuple[str, ...] = ()
    interval: float = Field(0.9, ge=0.5, lt=1, description="the share that an interval is to hold")

    @property
    def summary(self) -> str:
        return f"The outcome is {self.column}, as a number."

    def read(self, parser: ColumnParser) -> None:
        from coverslip.cohort.plausibility import Doubt, may_be_censored
        from coverslip.cohort.quantities import read_quantity

        values, _ = read_quantity(parser, self.column, self.exclude)
        parser.keep("reference", self.column, values)
        if may_be_censored(self.column, parser.column_names):
            problem = (
                f"{self.column} looks like a follow-up time, and regression ignores censoring."
                " Use the method multimodal-survival."
            )
            parser.parsed.doubts.append(Doubt(self.column, problem))
        if 0 < (count := values.nunique()) <= 2:
            parser.parsed.absent.append(
                f"{self.column} has only {count} different numbers. In place of"
                " outcome.continuous, list its values under outcome.classes."
            )

    def strata(self, units: pd.DataFrame) -> pd.Series:
        return quantile_groups(self.column, units["reference"])

    def task(self) -> Task:
        from coverslip.tasks.regression.task import Regression

        return Regression(self.column, self.interval)

    def describe(self, row: pd.Series) -> str:
        return f"{self.column} {row['reference']:g}"
