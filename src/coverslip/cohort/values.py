"""What a table's cells mean: missing values, numbers and categories."""

from string import ascii_lowercase

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coverslip.cohort.labels import canonical

_MISSING = {
    *("", "na", "n/a", "#n/a", "nan", "null", "-", "--", "'--", "?", "not reported"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    *("[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "[discrepancy]"),
    *(".", *(f".{letter}" for letter in ascii_lowercase)),  # Stata's, SPSS's and SAS's
}


_MISSING_ARRAY = pa.array(sorted(_MISSING))


def present(text: pd.Series, declared: tuple[str, ...] = ()) -> pd.Series:
    """Replace each spelling of a missing value with None, unless it is `declared`."""
    missing = _MISSING - {canonical(value) for value in declared}
    return text.where(~text.map(canonical).isin(missing), None)


def plain_numbers(text: pd.Series) -> np.ndarray | None:
    """Quickly parse a column of only finite numbers and missing values; None for any other."""
    cells = pa.array(text, pa.string())
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), _MISSING_ARRAY), None, cells)
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return None if pc.any(pc.is_inf(values)).as_py() else values.to_numpy(False)


def categories(text: pd.Series) -> pd.Series:
    """Give each value its commonest spelling, so that letter case makes no new category."""
    text = present(text)
    spellings = sorted(text.dropna().value_counts().items(), key=lambda pair: (pair[1], pair[0]))
    commonest = {canonical(str(value)): value for value, _ in spellings}
    return text.map(lambda value: commonest[canonical(value)], na_action="ignore")


def is_missing(value: object) -> bool:
    """Tell whether one value is missing, in any of the spellings that tables use."""
    return value is None or canonical(str(value)) in _MISSING or value is pd.NA
