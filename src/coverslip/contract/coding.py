"""Clinical columns as a model's input, coded in a way that can be saved with it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.columns import CLINICAL
from coverslip.cohort.labels import canonical
from coverslip.cohort.values import is_missing
from coverslip.core.errors import format_list
from coverslip.core.spreadsheet import numbers
from coverslip.slides.source import SlideError

_LIMIT = 4  # standard deviations
Coding = Mapping[str, Mapping[str, Any]]  # by `clinical:<name>`


def fit_coding(units: pd.DataFrame) -> dict[str, Any]:
    """Summarise each clinical column: its mean, spread and range, or else each value's share."""
    coding = {}
    for name in (name for name in units if name.startswith(CLINICAL)):
        values = units[name].dropna()
        if pd.api.types.is_numeric_dtype(values) and len(values):
            coding[name] = {
                "mean": float(values.mean()),
                "spread": float(values.std(ddof=0)) or 1.0,
                "range": [float(values.min()), float(values.max())],
            }
        elif len(values):
            coding[name] = {"shares": values.map(canonical).value_counts(normalize=True).to_dict()}
    return coding


def _coded(
    values: Mapping[str, Any], coding: Coding
) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    """Yield each coded column's name, the patient's value or None, and its summary."""
    for key in sorted(coding):
        value = values.get(name := key.removeprefix(CLINICAL))
        yield name, None if is_missing(value) else value, coding[key]


def _number(value: Any) -> float:
    return value if type(value) in (int, float) else numbers(pd.Series([str(value)]))[0]


def unusable(values: Mapping[str, Any], coding: Coding) -> dict[str, str]:
    """Name the columns that a patient lacks or has a new category in, each with the reason."""
    found = {}
    for name, value, code in _coded(values, coding):
        if value is None:
            found[name] = f"{name} is not given"
        elif "shares" in code and canonical(str(value)) not in code["shares"]:
            known = format_list(sorted(code["shares"]))
            found[name] = f"{name} is '{value}', which is none of {known}"
    return found


def implausible(values: Mapping[str, Any], coding: Coding) -> list[str]:
    """Describe each number that is far beyond training, as 999 or an age in days would be."""
    found = []
    for name, given, code in _coded(values, coding):
        if "mean" in code and given is not None:
            value, mean, spread = _number(given), code["mean"], code["spread"]
            # A model of format 1 has no range.
            low, high = code.get("range", (mean - 10 * spread, mean + 10 * spread))
            if abs(value - mean) > _LIMIT * spread and not low <= value <= high:
                found.append(
                    f"{name} is {given}, far from the training patients' mean of {mean:.3g};"
                    " check its unit"
                )
    return found


def encode(values: Mapping[str, Any], coding: Coding) -> np.ndarray:
    """Turn a patient's values into z-scores and centred indicators. An unusable one is average."""
    row = []
    for name, value, code in _coded(values, coding):
        if "shares" in code:
            kind, shares = canonical(str(value)) if value is not None else None, code["shares"]
            row += [(kind == own) - shares[own] if kind in shares else 0 for own in sorted(shares)]
        elif value is None:
            row.append(0)
        elif np.isnan(number := _number(value)):
            raise SlideError(f"{name} is '{value}', not a number.")
        else:
            row.append(np.clip((number - code["mean"]) / code["spread"], -_LIMIT, _LIMIT))
    return np.array(row, np.float32)
