"""A study's table, and the tables that are joined to it on the patient."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from coverslip.cohort.assembly import patient_in
from coverslip.cohort.labels import canonical
from coverslip.cohort.settings import JoinedTable, TableSettings
from coverslip.cohort.table import column, read_table
from coverslip.cohort.table_files import tidy
from coverslip.cohort.values import present
from coverslip.core.errors import CoverslipError, format_list


@dataclass(frozen=True)
class TableSource:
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
        """Look up a column's value for each of `patients`, and the row that it came from."""
        text, keys = column(self.table, name, self.name), self.patients.str.casefold()
        wanted = patients.str.casefold()
        filled = present(text).notna() & keys.isin(wanted)
        kinds = text[filled].map(canonical).groupby(keys).nunique()
        if len(clashing := self.patients[keys.isin(kinds.index[kinds > 1])]):
            raise CoverslipError(
                f"{self.name}, rows {format_list(clashing.index, 4)}: the rows of"
                f" {format_list(clashing.unique(), 4)} disagree on {name}. Make them agree."
            )
        best_first = keys.loc[filled.sort_values(ascending=False, kind="stable").index]
        rows = wanted.map({key: row for row, key in best_first.drop_duplicates().items()})
        return rows.map(text).fillna(""), rows.astype("Int64").tolist()


def _transposed(table: pd.DataFrame, settings: JoinedTable, patient: str) -> pd.DataFrame:
    """Transpose a table with a row for each gene into one with a row for each sample."""
    genes = column(table, str(settings.genes), settings.table)
    pattern = settings.patient_from_sample
    samples = table.loc[genes != "", table.columns != genes.name].T
    samples.columns = list(genes[genes != ""] + settings.suffix)
    ids = [(patient_in(name, pattern) or "") if pattern else name for name in samples.index]
    samples.insert(0, patient, ids, allow_duplicates=True)
    return samples.set_axis(range(2, len(samples) + 2))


def _require_shared_patients(main: TableSource, joined: TableSource) -> None:
    ours, theirs = (source.patients[source.patients != ""] for source in (main, joined))
    if joined is not main and not theirs.str.casefold().isin(ours.str.casefold()).any():
        raise CoverslipError(
            f"{joined.name} has none of the patients of {main.name}: its ids are like"
            f" {format_list(theirs, 2)}, not {format_list(ours, 2)}. Spell them alike, or set its"
            f" `patient`."
        )


def read_sources(settings: TableSettings, locate: Callable[[str], Path]) -> list[TableSource]:
    """Read the table, then each joined one. `locate` finds a file that the settings name."""
    sources = []
    for each in (settings, *settings.join):
        name, patient = str(each.table), str(each.patient or settings.patient)
        if isinstance(each, JoinedTable) and each.genes:
            by_gene = read_table(locate(name), each.genes, each.sheet, each.encoding)
            table = _transposed(by_gene, each, patient)
        else:
            table = read_table(locate(name), patient, each.sheet, each.encoding)
        if table.empty:
            raise CoverslipError(f"{name} has no rows.")
        sources.append(TableSource(table, name, patient))
        _require_shared_patients(sources[0], sources[-1])
    return sources
