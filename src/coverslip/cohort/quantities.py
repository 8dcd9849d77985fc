"""Reading an outcome that the table holds as a number."""

from collections.abc import Collection

import pandas as pd

from coverslip.cohort import plausibility
from coverslip.cohort.columns import ColumnParser
from coverslip.cohort.labels import canonical

_LARGEST = 1e12


def read_quantity(
    parser: ColumnParser,
    name: str,
    exclude: tuple[str, ...],
    words: Collection[str] = (),
    section: str = "outcome",
    any_size: bool = False,
) -> tuple[pd.Series, pd.Series]:
    """Read a column of numbers, in which `60%` is 60.

    Args:
        parser: Takes the rules that the column must obey.
        name: The column.
        exclude: Values, such as `999` or `not done`, that leave their patient out.
        words: Other values that are allowed, and give no number.
        section: Where the study declares these.
        any_size: Allow outliers, as for a number that only meets a cut-off.

    Returns:
        Each row's number, and its text as `canonical` spells it.
    """
    text = parser.text(name)
    codes = text.map(canonical)
    parser.exclude(name, codes, exclude)
    text = text.mask(codes.isin([*map(canonical, (*exclude, *words))]), "")
    advice = f" If it stands for no number, list it in {section}.exclude."
    values = parser.measured(
        name, -_LARGEST, _LARGEST, text.str.replace(r"(?<=\d)\s*%$", "", regex=True), advice
    )
    percent = text.str.endswith("%")
    if percent.any():  # beside 60%, 0.6 may mean the same
        parser.parsed.doubts += plausibility.fraction_doubts(name, values[~percent])
    if not any_size:
        usual = values.mask(plausibility.missing_codes(name, values))
        why = "far from every other value. Correct it, or its unit."
        parser.doubt_rows(name, "has no outlier", plausibility.outliers(usual), why)
    return values.astype(float), codes
