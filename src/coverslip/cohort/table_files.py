"""A table's file as a stream of rows of text, within limits."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import fsspec

from coverslip.core.errors import CoverslipError, suggest

MAX_BYTES = 1 << 30  # once unpacked
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 2_000_000, 1_000_000, 250_000_000
HEADER_ROWS = 50
_MAX_LINE = 1 << 25
_SEPARATORS = ",\t;|"

Row = tuple[int, list[str]]  # its number in the file, and its cells


@dataclass(frozen=True)
class Rows:
    """A file's rows, and how many lines it has, where that is known before they are read."""

    stream: Iterator[Row]
    lines: int = 0


def tidy(name: str) -> str:
    """Normalise a column name for comparison."""
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").split()).casefold()


def require_within(path: Path, count: int, limit: int, what: str) -> None:
    """Refuse a table that is past a limit."""
    if count > limit:
        raise CoverslipError(
            f"{path} holds over {limit:,} {what}, the limit. Keep only the patients and columns"
            " that the study needs."
        )


def _opened(path: Path) -> Any:
    if path.suffix.lower() != ".zip":
        return fsspec.open(f"file://{path.absolute()}", "rb", "infer", expand=False)
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden twin of each file.
        own = [i for i in archive.infolist() if not (i.is_dir() or Path(i.filename).name[0] == ".")]
        if len(own) != 1:
            raise CoverslipError(f"{path} holds {len(own)} files. Unpack the table from it.")
        return archive.open(own[0])


def _count_lines(path: Path) -> int | None:
    """Count lines; None for a workbook. It streams, so a huge archive costs no memory."""
    size, feeds, returns = 0, 0, 0
    with _opened(path) as file:
        start = block = file.read(1 << 20)
        while block:
            require_within(path, size := size + len(block), MAX_BYTES, "bytes once unpacked")
            feeds, returns = feeds + block.count(b"\n"), returns + block.count(b"\r")
            block = file.read(1 << 20)
    return None if start.startswith(b"PK\x03\x04") else max(feeds, returns)


def _cell_text(cell: Any) -> str:
    if cell.value is None or cell.data_type == "e":  # such as #N/A
        return ""
    # Excel stores 60% as 0.6. A % in quotes, or after a backslash, is only a label.
    if cell.data_type == "n" and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format or ""):
        return f"{100 * cell.value:.12g}%"
    whole = isinstance(cell.value, float) and cell.value.is_integer()
    return str(int(cell.value) if whole else cell.value)


def _workbook_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    import openpyxl

    with _opened(path) as file:
        content = io.BytesIO(file.read())
    with zipfile.ZipFile(content) as archive:
        size = sum(member.file_size for member in archive.infolist())
        require_within(path, size, MAX_BYTES, "bytes once unpacked")
    book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
    sheets = {tidy(each.title): each for each in book.worksheets}
    if sheet and tidy(sheet) not in sheets:
        raise CoverslipError(f"{path} has no sheet '{sheet}'. {suggest(sheet, book.sheetnames)}")
    chosen = sheets[tidy(sheet)] if sheet else book.worksheets[0]
    chosen.reset_dimensions()  # they take in every cell that was ever formatted
    for number, cells in enumerate(chosen.rows, start=1):
        require_within(path, number, MAX_ROWS, "rows")
        yield number, list(map(_cell_text, cells))


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with _opened(path) as file, io.TextIOWrapper(file, encoding, newline="") as text:
            while line := text.readline(_MAX_LINE + 1):
                require_within(path, len(line), _MAX_LINE, "characters in a row")
                yield line
    except (UnicodeError, LookupError) as error:
        raise CoverslipError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}). Save it as 'CSV UTF-8'"
            " or .xlsx, or set cohort.encoding, for example to cp1252, cp949, cp932 or utf-16."
        ) from None


def _text_rows(path: Path, encoding: str, key: str) -> Iterator[Row]:
    lines = _lines(path, encoding)
    top = list(islice(lines, HEADER_ROWS))

    def header_match(separator: str) -> tuple[bool, int]:
        widest = 0
        with suppress(csv.Error):  # by the wrong separator, a wide row is one overlong cell
            for _, cells in _split(top, separator):
                require_within(path, len(cells), MAX_COLUMNS, "columns")
                if tidy(key) in map(tidy, cells):
                    return True, len(cells)
                widest = max(widest, len(cells))
        return False, widest

    separator, before, width = max(_SEPARATORS, key=header_match), 0, 0
    for line, cells in _split(chain(top, lines), separator):
        width = width if before else len(cells)
        # A quote left open takes in the rows below it, and their patients would vanish.
        if line - before > 1 and any(
            cell.count(separator) >= width > 1 and "\n" in cell for cell in cells
        ):
            raise CoverslipError(f"{path}, row {before + 1}: a quote is opened and not closed.")
        before = line
        yield line, cells


def open_rows(path: Path, key: str, sheet: str | None, encoding: str) -> Rows:
    """Stream a workbook's or text file's rows, by the separator that gives a column `key`."""
    lines = _count_lines(path)
    if lines is None:
        return Rows(_workbook_rows(path, sheet))
    require_within(path, lines, MAX_ROWS, "rows")
    return Rows(_text_rows(path, encoding, key), lines)
