"""The `outcome` section of a study that predicts many targets at once."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, field_validator

from coverslip.cohort.ranges import quantile_groups
from coverslip.core.errors import CoverslipError, format_list
from coverslip.tasks.classification.outcome import DeclaredClasses
from coverslip.tasks.multilabel.columns import LABEL, POSITIVES, labelled_targets

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.cohort.cohort import Cohort
    from coverslip.cohort.columns import ColumnParser
    from coverslip.contract.task import Task


class MultiLabelOutcome(DeclaredClasses):
    """Many columns with the same two classes, such as mutations. A patient may lack some labels."""

    required = (POSITIVES,)

    column: tuple[str, ...] = Field(min_length=1, description="names, in which * is any text")
    classes: tuple[str, ...] = Field(("0", "1"), min_length=2, max_length=2)
    min_cases: int = Field(20, ge=5, description="patients of each class that a target needs")
    fdr: float = Field(0.05, gt=0, lt=1, description="the false discovery rate")

    @field_validator("column", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @property
    def summary(self) -> str:
        return f"The targets are {format_list(self.column)}, each {' or '.join(self.classes)}."

    def read(self, parser: ColumnParser) -> None:
        import pandas as pd

        where = "outcome.classes or outcome.exclude, or narrow outcome.column"
        meanings = {value: self.classes.index(name) for value, name in self.meanings.items()}
        with parser.as_one_check("Each target holds one declared value for each patient"):
            labels = pd.DataFrame(
                {
                    LABEL + name: parser.coded(name, meanings, (), where, self.exclude)[0]
                    for name in parser.matching(self.column)
                },
                parser.patient.index,
                dtype=float,
            )
        positives = labels.groupby(parser.patient).transform("first").sum(axis=1, min_count=1)
        parser.parsed.rows = pd.concat(
            [parser.parsed.rows, positives.rename(POSITIVES), labels], axis=1
        )

    def strata(self, units: pd.DataFrame) -> pd.Series:
        return quantile_groups("Positive targets", units[POSITIVES])

    def trainable(self, cohort: Cohort) -> Cohort:
        """Leave out the targets that have too few cases, and then whoever has no other label."""
        from coverslip.cohort.adequacy import FEWEST_TO_TRAIN

        units = cohort.units
        labels = units[[LABEL + name for name in labelled_targets(units)]]

        def rarer(rows: pd.DataFrame) -> pd.Series:
            return (rows == 1).sum().clip(upper=(rows == 0).sum())

        cases = rarer(labels)
        enough = cases >= self.min_cases
        for fold in cohort.split.folds.values():
            enough &= rarer(labels[units["patient"].isin(fold.train)]) >= FEWEST_TO_TRAIN
        rare = cases[~enough].sort_values(ascending=False, kind="stable")
        named = [f"{str(name).removeprefix(LABEL)} ({count})" for name, count in rare.items()]
        need = (
            f"{self.min_cases} patients of each class, and {FEWEST_TO_TRAIN} in every training set"
        )
        if not enough.any():
            raise CoverslipError(
                f"No target has {need}. The rarer class has: {format_list(named)}. Add patients,"
                " or lower outcome.min_cases."
            )
        notes = [f"Targets: {enough.sum()}."]
        if named:
            notes.append(
                f"Targets left out, as each needs {need} (outcome.min_cases), with the size of"
                f" their rarer class: {', '.join(named)}."
            )
        positives = labels.loc[:, enough].sum(axis=1, min_count=1)
        units = units.drop(columns=rare.index).assign(**{POSITIVES: positives})
        unlabelled = dict.fromkeys(units["patient"][positives.isna()], "no outcome recorded")
        return replace(cohort, units=units).with_notes(*notes).without_patients(unlabelled)

    def matched(self, cohort: Cohort) -> Cohort:
        """Spell another cohort's targets as this `resolved` outcome does, and note any it lacks."""
        from coverslip.cohort.omics import match_case

        units = match_case(cohort.units, [LABEL + name for name in self.column])
        cohort = replace(cohort, units=units)
        if absent := [name for name in self.column if LABEL + name not in units]:
            return cohort.with_notes(f"Targets that this cohort lacks: {', '.join(absent)}.")
        return cohort

    def resolved(self, units: pd.DataFrame) -> Self:
        return self.model_copy(update={"column": tuple(labelled_targets(units))})

    def columns_in(self, table: pd.DataFrame) -> list[str]:
        return [LABEL + name for name in self.column if LABEL + name in table]

    def task(self) -> Task:
        from coverslip.tasks.multilabel.task import MultiLabel

        return MultiLabel(self.fdr)

    def describe(self, row: pd.Series) -> str:
        positive = [name for name in labelled_targets(row.index) if row[LABEL + name] == 1]
        return f"positive for {format_list(positive, 5)}"
