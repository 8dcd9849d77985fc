"""The `outcome` section of a study that predicts a class."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from coverslip.cohort.labels import canonical, require_distinct
from coverslip.cohort.ranges import group_names
from coverslip.contract.outcome import Outcome

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.cohort.adequacy import RequiredGroup
    from coverslip.cohort.columns import ColumnParser
    from coverslip.contract.task import Task


def _ascending(values: tuple[float, ...]) -> tuple[float, ...]:
    if list(values) != sorted(set(values)):
        raise ValueError("give each number above the last")
    return values


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


Cutoffs = Annotated[tuple[float, ...], BeforeValidator(_listed), AfterValidator(_ascending)]


def names_many_targets(given: Mapping[str, Any]) -> bool:
    """Tell whether an `outcome` section has a list of columns, or a pattern for them.

    Beside `classes`, a single name is taken as it is written, since a column's name may hold a *.
    """
    column = given.get("column")
    pattern = isinstance(column, str) and "*" in column and "classes" not in given
    return pattern or isinstance(column, list | tuple)


class DeclaredClasses(Outcome):
    """An outcome whose table holds the names of classes, or codes for them."""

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


class ClassOutcome(DeclaredClasses):
    """One of several classes. Their order is kept: a higher score means a later class."""

    required = ("label",)

    column: str | None = None
    cutoff: Cutoffs = Field((), description="of a column of numbers; each starts the next class")
    ordered: bool = Field(False, description="the classes are steps of a scale, as grades are")

    @model_validator(mode="before")
    @classmethod
    def _one_column_of_classes(cls, given: Any) -> Any:
        """Refuse the outcomes that are no class, and name the classes that a cut-off makes."""
        if not isinstance(given, Mapping):
            return given
        if "continuous" in given:
            raise ValueError(
                "continuous: only slide-label predicts a number. Use that method, or make classes"
                " of the number with `cutoff`."
            )
        if names_many_targets(given):
            raise ValueError(
                "column: only slide-label predicts many targets. Use that method, or name one"
                " column and its classes."
            )
        try:
            cutoffs = TypeAdapter(Cutoffs).validate_python(given.get("cutoff", ()))
        except ValueError:
            return {"classes": ("low", "high"), **given}  # the field's own error follows
        if not cutoffs:
            return given
        return {"classes": group_names(cutoffs), "ordered": len(cutoffs) > 1, **given}

    @model_validator(mode="after")
    def _a_class_for_each_range(self) -> Self:
        if self.cutoff and not self.column:
            raise ValueError(
                "cutoff divides a table's column of numbers. Name it, or remove cutoff"
            )
        if self.cutoff and len(self.classes) != len(self.cutoff) + 1:
            raise ValueError(
                f"cutoff makes {len(self.cutoff) + 1} classes, and classes names"
                f" {len(self.classes)}. Name each, from the lowest"
            )
        return self

    def to_json(self) -> dict[str, Any]:
        """Leave out the keys that plain classes lack, so that their cohorts keep their hashes."""
        unused = set() if self.cutoff or self.ordered else {"cutoff", "ordered"}
        return self.model_dump(mode="json", exclude=unused)

    @property
    def summary(self) -> str:
        subject = f" of {self.column}" if self.column else ""
        cut = f", cut at {', '.join(f'{at:g}' for at in self.cutoff)}," if self.cutoff else ""
        return f"The classes{subject}{cut} are {', '.join(self.classes)}."

    def read(self, parser: ColumnParser, section: str = "outcome") -> None:
        if self.column and self.cutoff:
            parser.keep("label", self.column, self._cut(parser, self.column, section), True)
        elif self.column:
            where = f"{section}.classes or {section}.exclude"
            labels, _ = parser.coded(self.column, self.meanings, self.exclude, where)
            parser.parsed.rows["label"] = labels

    def _cut(self, parser: ColumnParser, column: str, section: str) -> pd.Series:
        """Give each number's class. A value such as `>90` has the class that `merge` gives it."""
        from coverslip.cohort.quantities import read_quantity

        words = {canonical(word): name for name, own in self.merge.items() for word in own}
        values, codes = read_quantity(parser, column, self.exclude, words, section, any_size=True)
        labels = values.map(
            lambda v: self.classes[bisect_right(self.cutoff, v)], na_action="ignore"
        )
        return labels.astype(object).where(values.notna(), codes.map(words))

    def task(self) -> Task:
        from coverslip.tasks.classification.task import Classification

        return Classification(self.classes, self.ordered)

    def required_groups(self, units: pd.DataFrame) -> list[RequiredGroup]:
        from coverslip.cohort.adequacy import RequiredGroup

        return [
            RequiredGroup(f"of class '{name}'", units["label"] == name, in_test_set=True)
            for name in self.classes
        ]
