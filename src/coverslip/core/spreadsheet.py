"""CSV files that a spreadsheet opens without running anything."""

import re
from pathlib import Path

import pandas as pd

from coverslip.core.files import atomic

_ESTIMATE = re.compile(r"-\d+\.\d+ \((-?\d+\.\d+ to -?\d+\.\d+|no interval)\)")  # it cannot be run


def _as_text(cell: object) -> object:
    formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if formula and not _ESTIMATE.fullmatch(str(cell)) else cell


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table; text that would start a formula gets a leading apostrophe."""
    with atomic(path) as scratch:
        table.map(_as_text).rename(columns=_as_text).to_csv(
            scratch, index=False, float_format="%.8g", lineterminator="\n"
        )
