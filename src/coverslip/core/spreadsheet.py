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
_ESTIMATE = re.compile(r"-\d+\.\d+ \((-?\d+\.\d+ to -?\d+\.\d+|no interval)\)")  # never a formula


def numbers(text: pd.Series) -> pd.Series:
    """Parse numbers, allowing a decimal comma. A possible thousands separator gives NaN."""
    text = text.fillna("").str.normalize("NFKC").str.replace("−", "-")
    if not text[text.str.contains(",")].str.fullmatch(_THOUSANDS).all():
        ambiguous = text.str.contains(".", regex=False) & text.str.fullmatch(_THOUSANDS)
        text = text.mask(ambiguous, "").str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").replace([np.inf, -np.inf], np.nan)


def _escape_formula(cell: object) -> object:
    formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if formula and not _ESTIMATE.fullmatch(str(cell)) else cell


def _csv_text(table: pd.DataFrame) -> str:
    safe = table.map(_escape_formula).rename(columns=_escape_formula)
    return safe.to_csv(index=False, float_format="%.8g", lineterminator="\n")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table; text that would start a formula gets a leading apostrophe."""
    write_text(path, _csv_text(table))


def as_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Convert a table to the text that `write_csv` would put in each cell."""
    text = _csv_text(table).encode(errors="backslashreplace")
    return read_cells(io.BytesIO(text))


def read_cells(file: Path | io.BytesIO) -> pd.DataFrame:
    """Read a file from `write_csv` as text, so that adding rows changes no existing cell."""
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def write_cells(path: Path, cells: pd.DataFrame) -> None:
    """Write a table of text from `as_cells` or `read_cells`."""
    write_text(path, cells.to_csv(index=False, lineterminator="\n"))


def updated(
    earlier: Path, new: pd.DataFrame, key: str, replaced: Iterable[str] = ()
) -> pd.DataFrame:
    """Return the cells of the file `earlier`, if it exists, followed by those of `new`.

    An earlier row is dropped if its `key` is a new row's, or is among `replaced`.
    """
    cells = as_cells(new)
    if not earlier.exists():
        return cells
    kept = read_cells(earlier)
    dropped_keys = as_cells(pd.DataFrame({key: [*new[key], *replaced]}))[key].str.casefold()
    kept = kept[~kept[key].str.casefold().isin(dropped_keys)]
    if kept.empty:
        return cells
    columns = dict.fromkeys(chain(*sorted((cells, kept), key=lambda table: -table.shape[1])))
    return pd.concat([kept, cells], ignore_index=True)[list(columns)].fillna("")
