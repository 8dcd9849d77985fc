"""Numbers as spreadsheets write them, and CSV files that they open without running anything."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from coverslip.core.files import atomic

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


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table; text that would start a formula gets a leading apostrophe."""
    with atomic(path) as scratch:
        table.map(_as_text).rename(columns=_as_text).to_csv(
            scratch, index=False, float_format="%.8g", lineterminator="\n"
        )
