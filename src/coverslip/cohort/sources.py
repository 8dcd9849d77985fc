"""A study's table, and the tables that are joined to it on the patient."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from coverslip.cohort.cells import present
from coverslip.cohort.outcomes import canonical
from coverslip.cohort.settings import TableSettings
from coverslip.cohort.table import column, read_table, tidy
from coverslip.core.errors import CoverslipError, some


@dataclass(frozen=True)
class Source:
    """A table of text, its name for messages, and its column of patient ids."""

    table: pd.DataFrame
    name: str
    patient: str

    @property
    def patients(self) -> pd.Series:
        return column(self.table, self.patient, self.name)

    def has(self, name: str) -> bool:
        return tidy(name) in map(tidy, self.table.columns)

    def by_patient(self, name: str, patients: pd.Series) -> tuple[pd.Series, list[object]]:
        """A column's value for each of some patients, and the row that it came from."""
        text, keys = column(self.table, name, self.name), self.patients.str.casefold()
        wanted = patients.str.casefold()
        filled = present(text).notna() & keys.isin(wanted)
        kinds = text[filled].map(canonical).groupby(keys).nunique()
        if len(clashing := self.patients[keys.isin(kinds.index[kinds > 1])]):
            raise CoverslipError(
                f"{self.name}, rows {some(clashing.index, 4)}: the rows of"
                f" {some(clashing.unique(), 4)} disagree on {name}. Make them agree."
            )
        best_first = keys.loc[filled.sort_values(ascending=False, kind="stable").index]
        rows = wanted.map({key: row for row, key in best_first.drop_duplicates().items()})
        return rows.map(text).fillna(""), rows.astype("Int64").tolist()


def read_sources(settings: TableSettings, locate: Callable[[str], Path]) -> list[Source]:
    """The table, then each joined one. `locate` finds a file that the settings name."""
    sources = []
    for each in (settings, *settings.join):
        name, patient = str(each.table), str(each.patient or settings.patient)
        table = read_table(locate(name), patient, each.sheet, each.encoding)
        if table.empty:
            raise CoverslipError(f"{name} has no rows.")
        sources.append(Source(table, name, patient))
    return sources
