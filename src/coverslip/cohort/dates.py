"""Parsing dates as people type them. The order of day and month is never guessed."""

import re
import unicodedata
from datetime import datetime
from typing import Literal

import pandas as pd
from dateutil import parser

from coverslip.cohort.values import present
from coverslip.core.errors import CoverslipError

DateOrder = Literal["day-first", "month-first"]
_YEAR_LAST = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d{2})(?!\d)")
_EAST_ASIAN = re.compile(r"(\d{4})\s*[年년.]\s*(\d+)\s*[月월.]\s*(\d+)\s*[日일.]?")
_TWO_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


def order_of(text: pd.Series, names: str) -> DateOrder:
    """Infer day-first or month-first from dates like 25/03/2020. Raise if it is ambiguous."""
    found = [match for cell in text.unique() if (match := _YEAR_LAST.match(cell))]
    day_first, month_first = (any(int(match[k]) > 12 for match in found) for k in (1, 2))
    unclear = [match[0] for match in found if int(match[1]) != int(match[2])]
    if unclear and day_first == month_first:
        cause = "mix both orders" if day_first else "could be read either way"
        raise CoverslipError(
            f"The dates in {names}, such as {unclear[0]}, {cause}. Set outcome.dates to day-first"
            " or month-first."
        )
    return "day-first" if day_first else "month-first"


def _day(cell: str, order: DateOrder) -> float:
    cell = _EAST_ASIAN.sub(r"\1-\2-\3", unicodedata.normalize("NFKC", cell))
    numeric = _YEAR_LAST.match(cell)
    month_group = 2 if order == "day-first" else 1
    if (numeric and int(numeric[month_group]) > 12) or re.fullmatch(r"\d{,7}", cell):
        return float("nan")  # dateutil would swap day and month, or make a date of a number
    try:
        one, other = (
            parser.parse(cell, default=d, dayfirst=bool(numeric) and order == "day-first")
            for d in _TWO_DEFAULTS
        )
    except ValueError, OverflowError:
        return float("nan")
    return one.toordinal() if one.date() == other.date() else float("nan")


def day_numbers(text: pd.Series, order: DateOrder) -> pd.Series:
    """Convert dates to day counts. Text that lacks a year, a month or a day is missing."""
    text = present(text)
    return text.map({cell: _day(cell, order) for cell in text.dropna().unique()}).astype(float)
