"""What a study predicts: its `outcome` section."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar, Self

from coverslip.core.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.cohort.adequacy import RequiredGroup
    from coverslip.cohort.cohort import Cohort
    from coverslip.cohort.columns import ColumnParser
    from coverslip.contract.task import Task


class Outcome(Settings):
    """One kind of outcome: how it is read from the table, and the task that evaluates it.

    Attributes:
        required: The columns that `read` adds, without which a patient cannot be evaluated.
        sums_over_slides: It is a count over all of a patient's slides, so none may be missing.

    Example:
        A number in one column::

            class Age(Outcome):
                required = ("age",)
                column: str

                def read(self, parser):
                    parser.keep("age", self.column, parser.number(self.column, 0, 120))

                def task(self):
                    return Regression("age")
    """

    required: ClassVar[tuple[str, ...]] = ()
    sums_over_slides: ClassVar[bool] = False

    @abstractmethod
    def task(self) -> Task:
        """Give the task that evaluates predictions of this outcome."""

    @property
    def summary(self) -> str:
        """What is predicted, in a sentence, if the method's own summary leaves that open."""
        return ""

    def read(self, parser: ColumnParser) -> None:
        """Add its typed columns through `parser`.

        Folds are stratified on any column named `label`, `reference_group` or `event`.
        """

    def strata(self, units: pd.DataFrame) -> pd.Series | None:
        """Give the `reference_group` of the cohort's `units`, if it depends on who they are."""
        return None

    def trainable(self, cohort: Cohort) -> Cohort:
        """Leave out of a split cohort what cannot be learnt, with a note, or raise if all is so."""
        return cohort

    def resolved(self, units: pd.DataFrame) -> Self:
        """Give the outcome as a model records it, with what the cohort's `units` settle."""
        return self

    def columns_in(self, table: pd.DataFrame) -> list[str]:
        """Name the columns of a `table` that hold the true outcome, once it is `resolved`."""
        return [name for name in self.required if name in table]

    def required_groups(self, units: pd.DataFrame) -> list[RequiredGroup]:
        """Name the kinds of patient, among the cohort's `units`, that each training set needs."""
        return []

    def describe(self, row: pd.Series) -> str:
        """Put one held-out `row`'s outcome into words, for a caption."""
        return ", ".join(f"{name} {row[name]}" for name in self.required)
