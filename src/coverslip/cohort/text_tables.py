"""Reading CSV, and other text with a separator between its cells."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from coverslip.cohort.table_files import HEADER_ROWS, MAX_COLUMNS, Row, require_within, tidy
from coverslip.core.errors import CoverslipError
from coverslip.core.packed import open_unpacked

_MAX_LINE = 1 << 25
_UNWRITTEN = "\0" * 8
_SEPARATORS = ",\t;|"


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with open_unpacked(path) as file, io.TextIOWrapper(file, encoding, newline="") as text:
            while line := text.readline(_MAX_LINE + 1):
                require_within(path, len(line), _MAX_LINE, "characters in a row")
                if line.endswith(_UNWRITTEN):
                    raise CoverslipError(
                        f"{path} ends in zero bytes, as when a copy stops early. Copy it again."
                    )
                yield line
    except (UnicodeError, LookupError) as error:
        raise CoverslipError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}). Save it as 'CSV UTF-8'"
            " or .xlsx, or set cohort.encoding, for example to cp1252, cp949 or cp932."
        ) from None


def text_rows(path: Path, encoding: str, key: str) -> Iterator[Row]:
    """Stream a text file's rows, by the separator that gives a column `key`."""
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
