"""Reading Excel workbooks. Percentages and zero-padded ids are read as the sheet shows them."""

import io
import re
import struct
import zipfile
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from coverslip.cohort.table_files import (
    MAX_ROWS,
    UNCOMPUTED,
    Row,
    content_of,
    number_text,
    require_size,
    require_within,
    tidy,
)
from coverslip.core.errors import CoverslipError, suggest

XLSX_START = b"PK\x03\x04"
# A compound document, or the bare records of Excel 2 to 97 that some databases still write.
XLS_STARTS = (b"\xd0\xcf\x11\xe0", b"\t\0\x04\0", b"\t\x02\x06\0", b"\t\x04\x06\0", b"\t\x08")
MARKUP_START = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|meta|table|\?xml)\b")
_LITERAL = re.compile(r'"[^"]*"|\\.')
_PADDED = re.compile(r'(?:"[^"0]*"|\\[^0]|[-/ 0])*00')  # such as 000, "P-"0000 or 00\-000
_FORMULA_TAG = re.compile(rb"[</:]f[ >]")


@lru_cache(maxsize=1024)
def _meaning(number_format: str) -> str:
    """Reduce a number format to `%`, to an id's pattern of zeros, or to nothing."""
    if "%" in _LITERAL.sub("", number_format):  # in quotes or after a backslash, it is a label
        return "%"
    return re.sub(r'["\\]', "", number_format) if _PADDED.fullmatch(number_format) else ""


def _shown(value: float, number_format: str) -> str:
    """Write a number. Excel stores 60% as 0.6, and the id 001 as 1."""
    pattern = _meaning(number_format)
    if pattern == "%":
        return f"{100 * value:.12g}%"
    if not (pattern and value >= 0 and float(value).is_integer()):
        return number_text(value)
    # The first zero takes any digits that the others have no room for.
    first, *others = pattern.split("0")
    digits = number_text(value, len(others))
    places = [digits[: 1 - len(others)], *digits[1 - len(others) :]]
    return first + "".join(digit + text for digit, text in zip(places, others, strict=True))


def _sheet_position(path: Path, names: Sequence[str], sheet: str | None) -> int:
    keys = list(map(tidy, names))
    if sheet and tidy(sheet) not in keys:
        raise CoverslipError(f"{path} has no sheet '{sheet}'. {suggest(sheet, names)}")
    return keys.index(tidy(sheet)) if sheet else 0


def _xlsx_text(cell: Any) -> str:
    if cell.value is None or cell.data_type == "e":  # such as #N/A
        return ""
    return (
        _shown(cell.value, cell.number_format or "") if cell.data_type == "n" else str(cell.value)
    )


def _xlsx_cells(path: Path, content: io.BytesIO, sheet: str | None, values: bool) -> Iterator[Any]:
    import openpyxl

    book = openpyxl.load_workbook(content, read_only=True, data_only=values, keep_links=False)
    chosen = book.worksheets[_sheet_position(path, [own.title for own in book.worksheets], sheet)]
    chosen.reset_dimensions()  # they take in every cell that was ever formatted
    return chosen.rows


def _mentions(archive: zipfile.ZipFile, part: str, pattern: re.Pattern[bytes]) -> bool:
    """Search the parts of a workbook whose names hold `part`."""
    for name in (name for name in archive.namelist() if part in name):
        with archive.open(name) as file:
            while block := file.read(1 << 20):
                if pattern.search(block):
                    return True
    return False


def xlsx_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    """Stream a sheet's rows. A formula that no spreadsheet has worked out is `UNCOMPUTED`."""
    content = content_of(path)
    with zipfile.ZipFile(content) as archive:
        require_size(path, sum(member.file_size for member in archive.infolist()))
        has_formulas = _mentions(archive, "worksheets/", _FORMULA_TAG)
        # A script that writes formulas may store 0 for each, and ask for them to be worked out.
        pending = _mentions(archive, "workbook.xml", re.compile(rb'fullCalcOnLoad="(1|true)"'))
    placeholders = (None, 0) if pending else (None,)
    written = _xlsx_cells(path, content, sheet, values=False) if has_formulas else iter(())
    for number, cells in enumerate(_xlsx_cells(path, content, sheet, values=True), start=1):
        require_within(path, number, MAX_ROWS, "rows")
        texts = list(map(_xlsx_text, cells))
        for position, (cell, source) in enumerate(zip(cells, next(written, ()), strict=False)):
            if source.data_type == "f" and cell.data_type == "n" and cell.value in placeholders:
                texts[position] = UNCOMPUTED
        yield number, texts


def _xls_text(cell: Any, book: Any) -> str:
    import xlrd

    if cell.ctype == xlrd.XL_CELL_NUMBER:
        style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return _shown(cell.value, (style and style.format_str) or "")
    if cell.ctype == xlrd.XL_CELL_DATE:
        return str(xlrd.xldate_as_datetime(cell.value, book.datemode))
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return str(bool(cell.value))
    return cell.value if cell.ctype == xlrd.XL_CELL_TEXT else ""


def xls_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    """Stream the rows of a sheet in the format of Excel 2003 and earlier."""
    import xlrd

    options = {"formatting_info": True, "ragged_rows": True, "logfile": io.StringIO()}
    damage = (LookupError, AssertionError, OverflowError, struct.error)
    try:
        book = xlrd.open_workbook(file_contents=content_of(path).getvalue(), **options)
        chosen = book.sheet_by_index(_sheet_position(path, book.sheet_names(), sheet))
        for number, cells in enumerate(chosen.get_rows(), start=1):
            yield number, [_xls_text(cell, book) for cell in cells]
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, *damage) as error:
        raise ValueError(
            f"it is damaged or has a password ({error}). Save it again, with no password."
        ) from None
