"""What the readers of every table format share: rows of text, and limits."""

import io
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from coverslip.core.errors import CoverslipError
from coverslip.core.packed import open_unpacked

MAX_BYTES = 1 << 30  # once unpacked
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 2_000_000, 1_000_000, 250_000_000
HEADER_ROWS = 50
UNCOMPUTED = "[a formula with no stored value]"

Row = tuple[int, list[str]]  # its number in the file, and its cells
Codes = Mapping[str, Mapping[str, str]]  # by column, the code that each value label stands for


@dataclass(frozen=True)
class Rows:
    """A file's rows, and how many lines it has, where that is known before they are read."""

    stream: Iterator[Row]
    lines: int = 0
    codes: Codes = field(default_factory=dict)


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


def require_size(path: Path, size: int) -> None:
    """Refuse a table of too many bytes."""
    require_within(path, size, MAX_BYTES, "bytes once unpacked")


def require_shape(path: Path, rows: int, columns: int) -> None:
    """Refuse a table of too many rows, columns or cells."""
    require_within(path, rows, MAX_ROWS, "rows")
    require_within(path, columns, MAX_COLUMNS, "columns")
    require_within(path, rows * columns, MAX_CELLS, "cells")


def measure(path: Path) -> tuple[bytes, int]:
    """Return a file's first bytes and count its lines. It streams, so costs no memory."""
    size, feeds, returns = 0, 0, 0
    with open_unpacked(path) as file:
        start = block = file.read(1 << 20)
        while block:
            require_size(path, size := size + len(block))
            feeds, returns = feeds + block.count(b"\n"), returns + block.count(b"\r")
            block = file.read(1 << 20)
    return start, max(feeds, returns)


def content_of(path: Path) -> io.BytesIO:
    """Unpack a whole file, for a format that cannot be streamed."""
    with open_unpacked(path) as file:
        return io.BytesIO(file.read())


def number_text(value: float, digits: int = 0) -> str:
    """Write a number. A whole one has no decimal point, and is padded with zeros to `digits`."""
    return f"{int(value):0{digits}d}" if float(value).is_integer() else str(value)
