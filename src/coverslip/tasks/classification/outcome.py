"""The `outcome` section of a study that predicts a class."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from coverslip.cohort.labels import require_distinct
from coverslip.contract.outcome import Outcome

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.cohort.adequacy import RequiredGroup
    from coverslip.cohort.columns import ColumnParser
    from coverslip.contract.task import Task


class ClassOutcome(Outcome):
    """One of several classes. Their order is kept: a higher score means a later class."""

    required = ("label",)

    column: str | None = None
    classes: tuple[str, ...] = Field(min_length=2)
    merge: dict[str, tuple[str, ...]] = Field({}, description="a class: other values that mean it")
    exclude: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct(self.classes, self.exclude, *self.merge.values())
        if unknown := [name for name in self.merge if name not in self.classes]:
            raise ValueError(f"merge names '{unknown[0]}', which is not among classes")
        return self

    @property
    def meanings(self) -> dict[str, str]:
        """The class that each declared value means."""
        return {value: name for name in self.classes for value in (name, *self.merge.get(name, ()))}

    def read(self, parser: ColumnParser, section: str = "outcome") -> None:
        if self.column:
            where = f"{section}.classes or {section}.exclude"
            labels, _ = parser.coded(self.column, self.meanings, self.exclude, where)
            parser.parsed.rows["label"] = labels

    def task(self) -> Task:
        from coverslip.tasks.classification.task import Classification

        return Classification(self.classes)

    def required_groups(self, units: pd.DataFrame) -> list[RequiredGroup]:
        from coverslip.cohort.adequacy import RequiredGroup

        return [
            RequiredGroup(f"of class '{name}'", units["label"] == name, in_test_set=True)
            for name in self.classes
        ]
