"""Numbers as spreadsheets write them, and CSV files that they open without running anything."""

import io
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from coverslip.core.files import write_text

_THOUSANDS = r"[1-9]\d{0,2}[,.]\d{3}"
_ESTIMATE = re.compile(r"-\d+\.\d+ \((-?\d+\.\d+ to -?\d+\.\d+|no interval)\)")  # it cannot be run


def numbers(text: pd.Series) -> pd.Series:
    """A decimal comma is read. A value whose mark could be one of thousands is no number."""
    text = text.fillna("").str.normalize("NFKC").str.replace("−", "-")
    if not text[text.str.contains(",")].str.fullmatch(_THOUSANDS).all():
        pointed = text.str.contains(".", regex=False) & text.str.fullmatch(_THOUSANDS)
        text = text.mask(pointed, "").str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").replace([np.inf, -np.inf], np.nan)


def _as_text(cell: object) -> object:
    formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if formula and not _ESTIMATE.fullmatch(str(cell)) else cell


def _csv_text(table: pd.DataFrame) -> str:
    safe = table.map(_as_text).rename(columns=_as_text)
    return safe.to_csv(index=False, float_format="%.8g", lineterminator="\n")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table; text that would start a formula gets a leading apostrophe."""
    write_text(path, _csv_text(table))


def as_cells(table: pd.DataFrame) -> pd.DataFrame:
    """A table as the text that `write_csv` would put in each cell."""
    text = _csv_text(table).encode(errors="backslashreplace")
    return read_cells(io.BytesIO(text))


def read_cells(file: Path | io.BytesIO) -> pd.DataFrame:
    """The text of each cell that `write_csv` wrote, so that rows can be added and none changes."""
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def write_cells(path: Path, cells: pd.DataFrame) -> None:
    """Write what `as_cells` or `read_cells` gave."""
    write_text(path, cells.to_csv(index=False, lineterminator="\n"))


def updated(
    earlier: Path, new: pd.DataFrame, key: str, replaced: Iterable[str] = ()
) -> pd.DataFrame:
    """The cells of a file, if there is one, and then those of new rows.

    An earlier row is dropped if its `key` is a new row's, or is among `replaced`.
    """
    cells = as_cells(new)
    if not earlier.exists():
        return cells
    kept = read_cells(earlier)
    gone = as_cells(pd.DataFrame({key: [*new[key], *replaced]}))[key].str.casefold()
    kept = kept[~kept[key].str.casefold().isin(gone)]
    if kept.empty:
        return cells
    columns = dict.fromkeys(chain(*sorted((cells, kept), key=lambda table: -table.shape[1])))
    return pd.concat([kept, cells], ignore_index=True)[list(columns)].fillna("")
