"""A study's table, and the tables that are joined to it on the patient."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from coverslip.cohort import r_names, redcap
from coverslip.cohort.assembly import patient_in
from coverslip.cohort.labels import canonical
from coverslip.cohort.settings import JoinedTable, TableFile, TableSettings
from coverslip.cohort.table import column, read_with_codes
from coverslip.cohort.table_files import Codes, tidy
from coverslip.cohort.values import present
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.progress import log


@dataclass(frozen=True)
class TableSource:
    """A table of text, its name for messages, and its column of patient ids."""

    table: pd.DataFrame
    name: str
    patient: str
    codes: Codes = field(default_factory=dict)

    @property
    def patients(self) -> pd.Series:
        return column(self.table, self.patient, self.name)

    def has(self, name: str) -> bool:
        return tidy(name) in map(tidy, self.table.columns)

    def codes_of(self, name: str) -> dict[str, str]:
        """Map a column's value labels, if it has any, to their codes."""
        return next((dict(own) for key, own in self.codes.items() if tidy(key) == tidy(name)), {})

    @cached_property
    def _forms(self) -> pd.Series | None:
        return redcap.forms_of(self.table)

    @property
    def how_to_agree(self) -> str:
        """What to do about a patient's rows that disagree."""
        return "Make them agree." if self._forms is None else redcap.advice(self.table)

    def across_events(self, name: str, slides: pd.Series | None = None) -> pd.Series:
        """Read a column. A blank in a REDCap export takes the value of the patient's other rows.

        With `slides`, the value may be a slide's own. It is then taken only into a slide's row
        whose event or instrument never records the column, and only if there is one to take.
        """
        cells = column(self.table, name, self.name)
        if self._forms is None:
            return cells
        blank, keys = redcap.is_blank(cells), self.patients.str.casefold()
        if slides is not None:
            blank &= slides.notna() & blank.groupby(self._forms).transform("all")
            self.by_patient(name, self.patients[blank])
        recorded = present(cells).groupby(keys).transform("first")
        return cells.mask(blank & recorded.notna() & (keys != ""), recorded)

    def with_ids(self, name: str, known: Iterable[str]) -> TableSource:
        """Respell the ids in a column that are among `known` but for what R does to names."""
        written = column(self.table, name, self.name)
        ids = r_names.respelt(written, known)
        if not (changed := ids != written).any():
            return self
        log.info(
            "%s: %d ids differ as R's column names do, so %s is read as %s.",
            *(self.name, ids[changed].nunique(), written[changed].iloc[0], ids[changed].iloc[0]),
        )
        table = self.table.copy(deep=False)
        for position in (table.columns == written.name).nonzero()[0]:
            table.isetitem(position, ids)
        return replace(self, table=table)

    def by_patient(self, name: str, patients: pd.Series) -> tuple[pd.Series, list[object]]:
        """Look up a column's value for each of `patients`, and the row that it came from."""
        text, keys = column(self.table, name, self.name), self.patients.str.casefold()
        wanted = patients.str.casefold()
        filled = present(text).notna() & keys.isin(wanted)
        kinds = text[filled].map(canonical).groupby(keys).nunique()
        if len(clashing := self.patients[keys.isin(kinds.index[kinds > 1])]):
            raise CoverslipError(
                f"{self.name}, rows {format_list(clashing.index, 4)}: the rows of"
                f" {format_list(clashing.unique(), 4)} disagree on {name}. {self.how_to_agree}"
            )
        best_first = keys.loc[filled.sort_values(ascending=False, kind="stable").index]
        rows = wanted.map({key: row for row, key in best_first.drop_duplicates().items()})
        return rows.map(text).fillna(""), rows.astype("Int64").tolist()


def _patient_of(sample: str, pattern: str) -> str:
    """Find the patient in a column's name, as it is written or as it was before R changed it."""
    return next(filter(None, (patient_in(name, pattern) for name in r_names.originals(sample))), "")


def _transposed(table: pd.DataFrame, settings: JoinedTable, patient: str) -> pd.DataFrame:
    """Transpose a table with a row for each gene into one with a row for each sample."""
    genes = column(table, str(settings.genes), settings.table)
    pattern = settings.patient_from_sample
    samples = table.loc[genes != "", table.columns != genes.name].T
    samples.columns = list(genes[genes != ""] + settings.suffix)
    ids = [_patient_of(name, pattern) if pattern else name for name in samples.index]
    samples.insert(0, patient, ids, allow_duplicates=True)
    return samples.set_axis(range(2, len(samples) + 2))


def _require_shared_patients(main: TableSource, joined: TableSource) -> None:
    ours, theirs = (source.patients[source.patients != ""] for source in (main, joined))
    if not theirs.str.casefold().isin(ours.str.casefold()).any():
        raise CoverslipError(
            f"{joined.name} has none of the patients of {main.name}: its ids are like"
            f" {format_list(theirs, 2)}, not {format_list(ours, 2)}. Spell them alike, or set its"
            f" `patient`."
        )


def _read_source(settings: TableFile, patient: str, locate: Callable[[str], Path]) -> TableSource:
    name, how = str(settings.table), (settings.sheet, settings.encoding)
    if isinstance(settings, JoinedTable) and settings.genes is not None:
        by_gene, codes = read_with_codes(locate(name), settings.genes, *how)
        table = _transposed(by_gene, settings, patient)
    else:
        table, codes = read_with_codes(locate(name), patient, *how)
    if table.empty:
        raise CoverslipError(f"{name} has no rows.")
    if settings.events:
        table = redcap.only_events(table, settings.events, patient, name)
    column(table, patient, name)  # so that a fault in the ids is a fault of reading
    return TableSource(table, name, patient, codes)


def read_sources(
    settings: TableSettings, locate: Callable[[str], Path], patients: Iterable[str] = ()
) -> list[TableSource]:
    """Read the table, then each joined one.

    Args:
        settings: The tables, and how to read them.
        locate: Finds a file that the settings name.
        patients: The ids in the names of the cohort's files, whose spelling the table follows.
    """
    main = _read_source(settings, str(settings.patient), locate)
    sources = [main := main.with_ids(main.patient, patients)]
    for each in settings.join:
        joined = _read_source(each, each.patient or main.patient, locate)
        sources.append(joined.with_ids(joined.patient, main.patients))
        _require_shared_patients(main, sources[-1])
    return sources
