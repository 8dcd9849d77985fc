"""The ranges into which cut-offs divide a number."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_MOST_RANGES, _FEWEST_IN_RANGE = 4, 25


def group_names(cutoffs: tuple[float, ...]) -> list[str]:
    """Name the ranges that cut-offs make."""
    between = [f"{low:g} to <{high:g}" for low, high in pairwise(cutoffs)]
    return [f"<{cutoffs[0]:g}", *between, f"≥{cutoffs[-1]:g}"]


def lower_bound(name: str) -> float:
    """Read where a range that `group_names` named starts. Any other name comes last."""
    if re.fullmatch(r"<[-\d.e+]+", name):
        return -math.inf
    found = re.fullmatch(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?) to <[-\d.e+]+", name)
    return float(found[1]) if found else math.inf


def group_of(value: float, cutoffs: tuple[float, ...]) -> str:
    """Name the range of an unrounded value."""
    return group_names(cutoffs)[bisect_right(cutoffs, value)]


def quantile_groups(name: str, values: pd.Series) -> pd.Series:
    """Name each value's quartile, to stratify by. Few values, or many ties, make fewer ranges."""
    count = min(_MOST_RANGES, len(values) // _FEWEST_IN_RANGE)
    edges = {float(f"{values.quantile(k / count, 'higher'):g}") for k in range(1, count)}
    cutoffs = tuple(sorted(edge for edge in edges if edge > values.min()))
    return values.map(lambda value: f"{name} {group_of(value, cutoffs)}" if cutoffs else name)
