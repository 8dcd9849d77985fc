"""Reading a table as it was saved. Every cell stays text."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coverslip.cohort import typed_tables, workbooks
from coverslip.cohort.table_files import (
    HEADER_ROWS,
    MAX_CELLS,
    MAX_ROWS,
    UNCOMPUTED,
    Codes,
    Row,
    Rows,
    measure,
    require_within,
    tidy,
)
from coverslip.cohort.text_tables import text_rows
from coverslip.core.errors import CoverslipError, format_list, suggest
from coverslip.core.packed import UNPACKING_ERRORS, unicode_encoding
from coverslip.core.progress import progress

_UNREADABLE = (*UNPACKING_ERRORS, ValueError, KeyError, csv.Error, ParseError, pa.ArrowException)
UNICODE = "utf-8-sig"  # the default encoding, which gives way to UTF-16
_TOTALS = ("total", "totals", "grand total", "합계", "合計")
_BLOCK_CELLS = 500_000  # held as Python's strings, which take five times the room of Arrow's


class NoColumnError(CoverslipError):
    """No row near the top of a table names the column."""


def _open_rows(path: Path, key: str, sheet: str | None, encoding: str) -> Rows:
    """Read a file by its first bytes, since exports are often named `.xls` whatever they hold."""
    start, lines = measure(path)
    if start.startswith(workbooks.XLSX_START):
        return Rows(workbooks.xlsx_rows(path, sheet))
    if start.startswith(workbooks.XLS_STARTS):
        return Rows(workbooks.xls_rows(path, sheet))
    if typed_tables.PARQUET_START.match(start):
        return typed_tables.parquet_rows(path)
    if typed_tables.SPSS_START.match(start):
        return typed_tables.statistics_rows(path, "read_sav")
    if typed_tables.STATA_START.match(start):
        return typed_tables.statistics_rows(path, "read_dta")
    if workbooks.MARKUP_START.match(start):
        raise ValueError("it is HTML or XML. Open it in a spreadsheet, and save it as .xlsx.")
    require_within(path, lines, MAX_ROWS, "rows")
    encoding = unicode_encoding(start) if encoding == UNICODE else encoding
    return Rows(text_rows(path, encoding, key), lines)


@contextmanager
def _reading(path: Path, key: str, sheet: str | None, encoding: str) -> Iterator[Rows]:
    """Open a table, and stream the rows that are not empty."""
    if not path.is_file():
        raise CoverslipError(f"{path} cannot be read: there is no such file. Check its path.")
    try:
        rows = _open_rows(path, key, sheet, encoding)
        yield replace(rows, stream=(row for row in rows.stream if any(map(str.strip, row[1]))))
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


def _with_row_names(rows: Iterator[Row]) -> Iterator[Row]:
    """Give the header a blank first cell if it has none above the row names, as R may write it."""
    top = list(islice(rows, 2))
    if len(top) == 2 and len(top[0][1]) == len(top[1][1]) - 1:
        top[0][1].insert(0, "")
    return chain(top, rows)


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
    path: Path, key: str, sheet: str | None = None, encoding: str = UNICODE
) -> pd.DataFrame:
    """Read the rows below the header, which is the first row that names the column `key`.

    The index is each row's number in the file. Empty rows and further header rows are dropped.
    """
    return read_with_codes(path, key, sheet, encoding)[0]


def read_with_codes(
    path: Path, key: str, sheet: str | None, encoding: str
) -> tuple[pd.DataFrame, Codes]:
    """Read a table as `read_table` does, and the codes behind SPSS's or Stata's value labels."""
    with _reading(path, key, sheet, encoding) as rows:
        stream = rows.stream if key else _with_row_names(rows.stream)
        header = _header(path, stream, key)
        require_within(path, rows.lines * len(header), MAX_CELLS, "cells")
        counted = progress(stream, f"Reading {path.name}", rows.lines or None, "rows")
        numbers, cells = _packed(path, _body(path, counted, header, key), len(header))
    starts = np.arange(len(numbers)) * len(header)
    columns = (pd.arrays.ArrowExtensionArray(cells.take(starts + k)) for k in range(len(header)))
    table = pd.DataFrame(dict(enumerate(columns)), pd.Index(numbers, int), copy=False)
    table.columns = pd.Index(header, object)
    return table, rows.codes


def column(table: pd.DataFrame, name: str, source: object) -> pd.Series:
    """Find the column of this name, whatever its letter case and spacing."""
    matches = [i for i, found in enumerate(table.columns) if found == name] or [
        i for i, found in enumerate(table.columns) if tidy(found) == tidy(name)
    ]
    if not matches:
        advice = suggest(name, table.columns)
        if "*" in name:
            advice += f" As a pattern for many targets, it goes in a list: ['{name}']."
        raise CoverslipError(f"{source} has no column '{name}'. {advice}")
    if not all(table.iloc[:, other].equals(table.iloc[:, matches[0]]) for other in matches[1:]):
        raise CoverslipError(
            f"{source} has {len(matches)} columns called '{name}', which differ. Rename one."
        )
    cells = table.iloc[:, matches[0]].astype(object)
    if len(formulas := cells.index[cells == UNCOMPUTED]):
        raise CoverslipError(
            f"{source}, rows {format_list(formulas, 3)}: {name} holds formulas with no stored"
            " value. Open the workbook in a spreadsheet, recalculate it and save it."
        )
    return cells
