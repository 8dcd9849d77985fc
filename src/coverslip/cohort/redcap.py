"""REDCap's exports, which give a patient a row for each event and each repeat of an instrument.

A row is blank in the columns of every form that it is not for.
"""

from collections.abc import Sequence

import pandas as pd

from coverslip.cohort.table import column
from coverslip.cohort.table_files import tidy
from coverslip.core.errors import CoverslipError, format_list, suggest

# An export of labels has these names without the prefix.
_PREFIX, _EVENT, _INSTRUMENT, _INSTANCE = (
    "redcap ",
    "event name",
    "repeat instrument",
    "repeat instance",
)
_BLANKS = ("", "NA", ".")  # as REDCap writes one, and as R and Stata pass it on


def _named(table: pd.DataFrame, *kinds: str) -> list[str]:
    return [name for name in table.columns if tidy(name).removeprefix(_PREFIX) in kinds]


def own_columns(table: pd.DataFrame) -> list[str]:
    """List the columns in which REDCap says what each row is for."""
    return _named(table, _EVENT, _INSTRUMENT, _INSTANCE)


def forms_of(table: pd.DataFrame) -> pd.Series | None:
    """Number each row by its event and instrument; None if the table is not REDCap's."""
    if not (names := _named(table, _EVENT, _INSTRUMENT)):
        return None
    return table.groupby([column(table, name, "The table") for name in names]).ngroup()


def is_blank(cells: pd.Series) -> pd.Series:
    """Mark the cells in which nothing was entered."""
    return cells.isin(_BLANKS)


def advice(table: pd.DataFrame) -> str:
    """Say how to settle a value that differs between a patient's rows."""
    repeats = "keep one repeat of the instrument" if _named(table, _INSTRUMENT) else "correct one"
    for name in _named(table, _EVENT):
        events = format_list(column(table, name, "The table").unique())
        return f"Of REDCap's events ({events}), list those to read under `events`, or {repeats}."
    return f"These are REDCap's repeats: make them agree, or {repeats}."


def only_events(
    table: pd.DataFrame, events: Sequence[str], patient: str, source: str
) -> pd.DataFrame:
    """Blank the rows of other events. Their ids stay, so that every patient is accounted for."""
    if not (names := _named(table, _EVENT)):
        raise CoverslipError(f"{source} has no column redcap_event_name. Remove `events`.")
    found = column(table, names[0], source)
    keys = found.map(tidy)
    for event in events:
        if tidy(event) not in set(keys):
            raise CoverslipError(f"{source} has no event '{event}'. {suggest(event, found)}")
    chosen = keys.isin(list(map(tidy, events)))
    kept = [*own_columns(table), column(table, patient, source).name]
    return table.where(chosen.to_numpy()[:, None] | table.columns.isin(kept), "")
