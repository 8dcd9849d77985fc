"""Reading a table as it was saved. Every cell stays text."""

import csv
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coverslip.cohort.table_files import (
    HEADER_ROWS,
    MAX_CELLS,
    Row,
    Rows,
    open_rows,
    require_within,
    tidy,
)
from coverslip.core.errors import CoverslipError, suggest
from coverslip.core.progress import progress

_UNREADABLE = (
    OSError,
    ValueError,
    KeyError,
    EOFError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
)
_TOTALS = ("total", "totals", "grand total", "합계", "合計")
_BLOCK_CELLS = 500_000  # held as Python's strings, which take five times the room of Arrow's


class NoColumnError(CoverslipError):
    """No row near the top of a table names the column."""


@contextmanager
def _reading(path: Path, key: str, sheet: str | None, encoding: str) -> Iterator[Rows]:
    """Open a table, and stream the rows that are not empty."""
    if not path.is_file():
        raise CoverslipError(f"{path} cannot be read: there is no such file. Check its path.")
    try:
        rows = open_rows(path, key, sheet, encoding)
        yield Rows((row for row in rows.stream if any(map(str.strip, row[1]))), rows.lines)
    except _UNREADABLE as error:
        raise CoverslipError(f"{path} cannot be read as a table: {error}") from None


def _cleaned(cells: list[str]) -> pa.Array:
    """Strip stray spaces, and the apostrophe that keeps text from being a formula."""
    text = pa.array(cells, pa.string())
    if pc.any(pc.starts_with(text, "'")).as_py():
        text = pc.replace_substring_regex(text, "^'([=+@-])", r"\1")
    return pc.utf8_trim_whitespace(text)


def _likely_names(top: list[list[str]]) -> list[str]:
    """Return the cells of the first row that is over half full, most likely the header."""
    top = [[*filter(None, map(str.strip, cells))] for cells in top]
    top = [cells for cells in top if not cells[0].startswith("#")] or top
    most = max(map(len, top), default=0)
    return next((cells for cells in top if len(cells) > most / 2), [])


def likely_header(path: Path, sheet: str | None, encoding: str) -> str:
    """Guess one name in the header, for when no column name is known."""
    with _reading(path, "\0", sheet, encoding) as rows:
        names = _likely_names([cells for _, cells in islice(rows.stream, HEADER_ROWS)])
    if not names:
        raise CoverslipError(f"{path} has no rows.")
    return names[0]


def _header(path: Path, rows: Iterator[Row], key: str) -> list[str]:
    top = []
    for _, cells in islice(rows, HEADER_ROWS):
        if tidy(key) in map(tidy, cells):
            return _cleaned(cells).to_pylist()
        top.append(cells)
    raise NoColumnError(f"{path} has no column '{key}'. {suggest(key, _likely_names(top))}")


def _body(path: Path, rows: Iterable[Row], header: list[str], key: str) -> Iterator[Row]:
    """Yield rows padded to the header's width, skipping comments, totals and further headers."""
    width, wanted = len(header), tidy(key)
    position = list(map(tidy, header)).index(wanted)
    for number, cells in rows:
        if cells[0].lstrip().startswith("#") and width > 1 and not any(map(str.strip, cells[1:])):
            continue
        if any(map(str.strip, cells[width:])):
            raise CoverslipError(
                f"{path}, row {number}: {len(cells)} cells under {width} column names."
                " Put quotes around a value that holds the separator."
            )
        cells[width:] = [""] * (width - len(cells))
        # TCGA's biotabs repeat the header, then give a row of data-element ids.
        cell = cells[position]
        if tidy(cell) not in (wanted, *_TOTALS) and not cell.startswith("CDE_ID:"):
            yield number, cells


def _packed(path: Path, body: Iterator[Row], width: int) -> tuple[list[int], pa.Array]:
    """Collect each row's number, and all the cells end to end."""
    numbers, blocks = list[int](), [_cleaned([])]
    while block := list(islice(body, _BLOCK_CELLS // width + 1)):
        numbers += [number for number, _ in block]
        require_within(path, len(numbers) * width, MAX_CELLS, "cells")
        blocks.append(_cleaned([*chain.from_iterable(cells for _, cells in block)]))
    return numbers, pa.concat_arrays(blocks)


def read_table(
    path: Path, key: str, sheet: str | None = None, encoding: str = "utf-8-sig"
) -> pd.DataFrame:
    """Read the rows below the header, which is the first row that names the column `key`.

    The index is each row's number in the file. Empty rows and further header rows are dropped.
    """
    with _reading(path, key, sheet, encoding) as rows:
        header = _header(path, rows.stream, key)
        require_within(path, rows.lines * len(header), MAX_CELLS, "cells")
        stream = progress(rows.stream, f"Reading {path.name}", rows.lines or None, "rows")
        numbers, cells = _packed(path, _body(path, stream, header, key), len(header))
    starts = np.arange(len(numbers)) * len(header)
    columns = (pd.arrays.ArrowExtensionArray(cells.take(starts + k)) for k in range(len(header)))
    table = pd.DataFrame(dict(enumerate(columns)), pd.Index(numbers, int), copy=False)
    table.columns = pd.Index(header, object)
    return table


def column(table: pd.DataFrame, name: str, source: object) -> pd.Series:
    """Find the column of this name, whatever its letter case and spacing."""
    matches = [i for i, found in enumerate(table.columns) if found == name] or [
        i for i, found in enumerate(table.columns) if tidy(found) == tidy(name)
    ]
    if not matches:
        raise CoverslipError(f"{source} has no column '{name}'. {suggest(name, table.columns)}")
    if not all(table.iloc[:, other].equals(table.iloc[:, matches[0]]) for other in matches[1:]):
        raise CoverslipError(
            f"{source} has {len(matches)} columns called '{name}', which differ. Rename one."
        )
    return table.iloc[:, matches[0]].astype(object)
