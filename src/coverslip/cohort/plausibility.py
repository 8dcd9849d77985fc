"""Finding values that can be parsed, but are unlikely to mean what the study says.

Each doubt stops `check` until the table is corrected, or the study lists the doubt's name under
`cohort.confirmed`.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from coverslip.cohort.table_files import tidy

YEAR_DAYS = 365.25
DAYS = {"days": 1.0, "months": YEAR_DAYS / 12, "years": YEAR_DAYS}
_UNIT_WORDS = {"days": "days?", "months": "months?|mos?|mths?", "years": "years?|yrs?"}
_LONGEST_MEDIAN_YEARS, _LONGEST_YEARS = 15, 60
_OLDEST = 120
_OUTLIER_SPANS = 10
_CODES = re.compile(r"-1|-9+|-?9+[789]|-?88+|-?77+")  # as SPSS and registries mark the unknown
EVENT_NAME = re.compile(r"event|vital|dead|death|censor|recur|^(os|dss|dfs|pf[is])", re.IGNORECASE)
TIME_NAME = re.compile(r"time|days|months|years|date|follow|surviv", re.IGNORECASE)
_FEWEST = 20  # patients, below which two columns may agree by chance


@dataclass(frozen=True)
class Doubt:
    """A suspected data error. Listing `name`, a column or a check, as confirmed accepts it."""

    name: str
    problem: str


def is_confirmed(name: str, confirmed: Collection[str]) -> bool:
    """Tell whether a column or a check is listed under `cohort.confirmed`."""
    return tidy(name) in map(tidy, confirmed)


def how_to_confirm(name: str) -> str:
    """Write the sentence that tells the user how to accept a doubt."""
    return f"If it is right as it is, list '{name}' under cohort.confirmed."


def unconfirmed(doubts: Iterable[Doubt], confirmed: Collection[str]) -> list[str]:
    """List the messages of the doubts that the study has not confirmed."""
    return [
        f"{doubt.problem} {how_to_confirm(doubt.name)}"
        for doubt in doubts
        if not is_confirmed(doubt.name, confirmed)
    ]


def words_of(name: str) -> list[str]:
    """Split a column name, such as `PatientID` or `bcr_patient_barcode`, into words."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def missing_codes(name: str, values: pd.Series) -> pd.Series:
    """Mark likely missing-value codes: 999 or the like far from the rest, or impossible ages."""
    coded = values.isin([v for v in values.dropna().unique() if _CODES.fullmatch(f"{v:g}")])
    low, high = values[~coded].min(), values[~coded].max()
    apart = (values > 2 * high - low) | (values < 2 * low - high) | ((values < -1) & (low >= 0))
    found = coded & apart & (high > low)
    if "age" in words_of(name) and low >= -1 and values[~coded].median() <= _OLDEST:
        found |= (values > _OLDEST) | ((values < 0) & (low >= 0))
    return found


def outliers(values: pd.Series) -> pd.Series:
    """Mark numbers so far from the middle 90% that one alone could decide a least-squares fit."""
    low, high = values.quantile([0.05, 0.95], "nearest")
    reach = _OUTLIER_SPANS * (high - low)
    return ((values < low - reach) | (values > high + reach)) & (reach > 0)


def follow_up_doubts(
    name: str, unit: str, days: pd.Series, horizons: Sequence[float]
) -> list[Doubt]:
    """Flag durations that seem to be in another unit than the declared one."""
    words, years = words_of(name), days.dropna() / YEAR_DAYS
    named = [u for u, spelt in _UNIT_WORDS.items() if any(re.fullmatch(spelt, w) for w in words)]
    if len(named) == 1 and named != [unit]:
        return [Doubt(name, f"{name} is read in {unit}, against its name. Correct outcome.unit.")]
    too_long = years.median() > _LONGEST_MEDIAN_YEARS or years.max() > _LONGEST_YEARS
    too_short = years.max() < horizons[-1] / 4 or years.median() < min(horizons[0], 1) / 6
    if too_long or (too_short and len(years) >= _FEWEST):
        problem = (
            f"Read in {unit}, {name} gives a median follow-up of {years.median():.3g} years, and"
            f" a longest of {years.max():.3g}. Correct outcome.unit, or outcome.horizons_years."
        )
        return [Doubt(name, problem)]
    return []


def may_be_censored(name: str, columns: Iterable[str]) -> bool:
    """Tell whether a column is named as a time, and another as an event. An age is no such time."""
    timed = TIME_NAME.search(name) and "age" not in words_of(name)
    return bool(timed) and any(EVENT_NAME.search(other) for other in columns if other != name)


def fraction_doubts(name: str, scores: pd.Series) -> list[Doubt]:
    """Flag percentages that a spreadsheet has saved as fractions of 1."""
    if scores.max() <= 1 and scores.between(0, 1, "neither").any():
        problem = f"{name} is at most {scores.max():g}, like a fraction. Write 60 or 60% for 60%."
        return [Doubt(name, problem)]
    return []


def repeats(values: pd.Series, outcome: pd.Series) -> bool:
    """Tell whether a column leaks an outcome, by having the same classes or the same order."""
    both = pd.DataFrame({"own": values, "outcome": outcome}).dropna()
    if len(both) < _FEWEST or both["outcome"].nunique() < 2:
        return False
    if both.nunique().min() > _FEWEST:
        if not all(map(pd.api.types.is_numeric_dtype, both.dtypes)):
            return False
        # The last contact is the time itself for most patients, though maybe in another unit.
        ratios = (both["own"] / both["outcome"]).where(both["own"] != 0).round(3)
        mostly = ratios.value_counts().max() > len(both) / 2
        return bool(mostly or abs(both["own"].corr(both["outcome"], "spearman")) > 0.999)
    return len(both.drop_duplicates()) == both["own"].nunique() == both["outcome"].nunique()
