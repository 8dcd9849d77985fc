"""Reading a table as it was saved. Every cell stays text."""

import csv
import io
import unicodedata
import zipfile
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import fsspec
import pandas as pd

from coverslip.core.errors import CoverslipError, suggest

MAX_BYTES = 1 << 30  # once unpacked
_HEADER_ROWS = 50
_SEPARATORS = ",\t;|"

Rows = list[tuple[int, list[str]]]


def tidy(name: str) -> str:
    """The form in which column names are compared."""
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").split()).casefold()


def _require_small(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise CoverslipError(f"{path} unpacks to over {MAX_BYTES:,} bytes, the limit. Split it.")


def _opened(path: Path) -> Any:
    if path.suffix.lower() != ".zip":
        return fsspec.open(f"file://{path.absolute()}", "rb", "infer", expand=False)
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden twin of each file.
        own = [i for i in archive.infolist() if not (i.is_dir() or Path(i.filename).name[0] == ".")]
        if len(own) != 1:
            raise CoverslipError(f"{path} holds {len(own)} files. Unpack the table from it.")
        _require_small(path, own[0].file_size)
        return archive.open(own[0])


def _workbook_rows(path: Path, content: bytes, sheet: str | None) -> Rows:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _require_small(path, sum(member.file_size for member in archive.infolist()))
    with pd.ExcelFile(io.BytesIO(content), "openpyxl") as book:
        sheets = {tidy(str(name)): name for name in book.sheet_names}
        if sheet and tidy(sheet) not in sheets:
            raise CoverslipError(
                f"{path} has no sheet '{sheet}'. {suggest(sheet, book.sheet_names)}"
            )
        cells = book.parse(
            sheets[tidy(sheet)] if sheet else 0, header=None, dtype=str, keep_default_na=False
        )
    return list(enumerate(cells.fillna("").to_numpy().tolist(), start=1))  # #N/A is not text


def _split(text: str, separator: str, strict: bool) -> Iterable[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
    return ((reader.line_num, cells) for cells in reader)


def _text_rows(path: Path, content: bytes, encoding: str, key: str) -> Rows:
    try:
        text = content.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise CoverslipError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}). Save it as 'CSV UTF-8'"
            " or .xlsx, or set cohort.encoding, for example to cp1252, cp949, cp932 or utf-16."
        ) from None

    def fit(separator: str) -> tuple[bool, int]:
        top = [cells for _, cells in islice(_split(text, separator, False), _HEADER_ROWS)]
        headers = [cells for cells in top if tidy(key) in map(tidy, cells)]
        return bool(headers), max(map(len, headers or top), default=0)

    separator = max(_SEPARATORS, key=fit)
    rows = list(_split(text, separator, False))
    for (before, _), (line, cells) in zip([(0, []), *rows], rows, strict=False):
        # A quote left open takes in the rows below it, and their patients would vanish.
        if line - before > 1 and any(
            cell.count(separator) >= len(rows[0][1]) > 1 and "\n" in cell for cell in cells
        ):
            raise CoverslipError(f"{path}, row {before + 1}: a quote is opened and not closed.")
    return rows


def _rows(path: Path, key: str, sheet: str | None, encoding: str) -> Rows:
    if not path.is_file():
        raise CoverslipError(f"{path} cannot be read: there is no such file. Check cohort.table.")
    try:
        with _opened(path) as file:
            content = file.read(MAX_BYTES + 1)
        _require_small(path, len(content))
        if content.startswith(b"PK\x03\x04"):
            return _workbook_rows(path, content, sheet)
        return _text_rows(path, content, encoding, key)
    except (OSError, ValueError, KeyError, EOFError, csv.Error, zipfile.BadZipFile) as error:
        raise CoverslipError(f"{path} cannot be read as a table: {error}") from None


def _cleaned(cell: str) -> str:
    """Without stray spaces, or the apostrophe that keeps text from being a formula."""
    return cell[1:].strip() if cell.startswith(("'=", "'+", "'-", "'@")) else cell.strip()


def likely_header(path: Path, sheet: str | None, encoding: str) -> str:
    """A name from the first row that is over half full, which is most likely the header."""
    top = [
        [*filter(None, map(_cleaned, c))]
        for _, c in _rows(path, "\0", sheet, encoding)[:_HEADER_ROWS]
    ]
    rows = [cells for cells in top if cells and not cells[0].startswith("#")] or top
    if not any(rows):
        raise CoverslipError(f"{path} has no rows.")
    most = max(map(len, rows))
    return next(cells[0] for cells in rows if len(cells) > most / 2)


def read_table(
    path: Path, key: str, sheet: str | None = None, encoding: str = "utf-8-sig"
) -> pd.DataFrame:
    """The rows below the header, which is the first row that names the column `key`.

    The index is each row's number in the file. Empty rows and further header rows are dropped.
    """
    rows = [(n, list(map(_cleaned, cells))) for n, cells in _rows(path, key, sheet, encoding)]
    rows = [(number, cells) for number, cells in rows if any(cells)]
    top = [cells for _, cells in rows[:_HEADER_ROWS]]
    start = next((i for i, cells in enumerate(top) if tidy(key) in map(tidy, cells)), None)
    if start is None:
        widest = max(top, key=lambda cells: sum(map(bool, cells)), default=[])
        raise CoverslipError(f"{path} has no column '{key}'. {suggest(key, widest)}")
    header = top[start]
    position, body = list(map(tidy, header)).index(tidy(key)), {}
    for number, cells in rows[start + 1 :]:
        if cells[0].startswith("#") and not any(cells[1:]) and len(header) > 1:
            continue  # a comment
        if any(cells[len(header) :]):
            raise CoverslipError(
                f"{path}, row {number}: {len(cells)} cells under {len(header)} column names."
                " Put quotes around a value that holds the separator."
            )
        cells = cells[: len(header)] + [""] * (len(header) - len(cells))
        # TCGA's biotabs repeat the header, then give a row of data-element ids.
        if tidy(cells[position]) != tidy(key) and not cells[position].startswith("CDE_ID:"):
            body[number] = cells
    return pd.DataFrame(list(body.values()), list(body), header, dtype=object)


def column(table: pd.DataFrame, name: str, source: object) -> pd.Series:
    """The column of this name, whatever its letter case and spacing."""
    matches = [i for i, found in enumerate(table.columns) if found == name] or [
        i for i, found in enumerate(table.columns) if tidy(found) == tidy(name)
    ]
    if not matches:
        raise CoverslipError(f"{source} has no column '{name}'. {suggest(name, table.columns)}")
    if not all(table.iloc[:, other].equals(table.iloc[:, matches[0]]) for other in matches[1:]):
        raise CoverslipError(
            f"{source} has {len(matches)} columns called '{name}', which differ. Rename one."
        )
    return table.iloc[:, matches[0]]
