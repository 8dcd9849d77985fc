"""Clinical columns as a model's input, coded in a way that can be saved with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.columns import CLINICAL
from coverslip.cohort.outcomes import canonical
from coverslip.cohort.values import present
from coverslip.core.errors import format_list
from coverslip.core.spreadsheet import numbers
from coverslip.slides.source import SlideError

_LIMIT = 4  # standard deviations


def fit_coding(units: pd.DataFrame) -> dict[str, Any]:
    """For each clinical column, its mean, spread and range, or else each value's share."""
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


def unusable(facts: Mapping[str, Any], coding: Mapping[str, Any]) -> dict[str, str]:
    """The coded columns that a patient lacks or has a new value in, each with the reason."""
    found = {}
    for name, code in coding.items():
        value, shown = facts.get(name), name.removeprefix(CLINICAL)
        if pd.isna(value):
            found[name] = f"{shown} is not given"
        elif "shares" in code and canonical(str(value)) not in code["shares"]:
            found[name] = (
                f"{shown} is '{value}', which is none of {format_list(sorted(code['shares']))}"
            )
    return found


def implausible(facts: Mapping[str, Any], coding: Mapping[str, Any]) -> list[str]:
    """A reason for each number that is far beyond training, as 999 or an age in days would be."""
    found = []
    for name, code in coding.items():
        if "mean" in code and pd.notna(given := facts.get(name)):
            value, mean, spread = numbers(pd.Series([str(given)]))[0], code["mean"], code["spread"]
            # A model of format 1 has no range.
            low, high = code.get("range", (mean - 10 * spread, mean + 10 * spread))
            if abs(value - mean) > _LIMIT * spread and not low <= value <= high:
                found.append(
                    f"{name.removeprefix(CLINICAL)} is {given}, far from the training patients'"
                    f" mean of {mean:.3g}; check its unit"
                )
    return found


def encoded(table: pd.DataFrame, coding: Mapping[str, Any]) -> np.ndarray:
    """Centred numbers and indicators.

    A value that is missing, or was never seen, is the average.
    """
    columns = []
    for name in sorted(coding):
        code = coding[name]
        text = present(
            table.reindex(columns=[name])[name].astype("string").fillna("").astype(object)
        )
        if "shares" in code:
            kinds = text.map(canonical, na_action="ignore")
            seen = kinds.isin(code["shares"])
            columns += [
                ((kinds == kind) - share) * seen for kind, share in sorted(code["shares"].items())
            ]
            continue
        values = numbers(text.fillna(""))
        if len(bad := text[values.isna()].dropna()):
            raise SlideError(f"{name.removeprefix(CLINICAL)} is '{bad.iloc[0]}', not a number.")
        columns.append(((values - code["mean"]) / code["spread"]).fillna(0).clip(-_LIMIT, _LIMIT))
    return np.column_stack(columns).astype(np.float32)
