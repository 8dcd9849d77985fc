"""From a table of text to typed columns, with the rules that the text must obey."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from coverslip.cohort.expectations import Rule, agreeing, among, between, filled
from coverslip.cohort.settings import (
    ClassOutcome,
    CohortSettings,
    Outcome,
    SurvivalOutcome,
    canonical,
)
from coverslip.cohort.table import column
from coverslip.core.errors import CoverslipError

CLINICAL, SUBGROUP = "clinical:", "subgroup:"
_DAYS = {"days": 1.0, "months": 365.25 / 12, "years": 365.25}
_MOST_CATEGORIES = 12
_MISSING = {
    *("", "na", "n/a", "#n/a", "nan", "null", "-", "--", "'--", "?", "not reported"),
    *("[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "[discrepancy]"),
}


@dataclass
class Typed:
    """A typed row for each row of the table. `excluded` is a reason to leave its patient out."""

    rows: pd.DataFrame
    rules: list[Rule] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)


def _present(text: pd.Series, declared: tuple[str, ...] = ()) -> pd.Series:
    missing = _MISSING - {canonical(value) for value in declared}
    return text.where(~text.map(canonical).isin(missing), None)


def _numbers(text: pd.Series) -> pd.Series:
    """A decimal comma is read, unless it could be a thousands mark: then the value is no number."""
    text = _present(text).fillna("").str.normalize("NFKC")
    commas = text[text.str.contains(",")]
    if not commas.str.fullmatch(r"[1-9]\d{0,2},\d{3}").all():
        text = text.str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").replace([np.inf, -np.inf], np.nan)


def _categories(text: pd.Series) -> pd.Series:
    """Each value in its commonest spelling, so that letter case makes no new hospital."""
    text = _present(text)
    spellings = sorted(text.dropna().value_counts().items(), key=lambda pair: (pair[1], pair[0]))
    commonest = {canonical(str(value)): value for value, _ in spellings}
    return text.map(lambda value: commonest[canonical(value)], na_action="ignore")


class _Typist:
    def __init__(self, table: pd.DataFrame, source: str, patient: str) -> None:
        self.table, self.source = table, source
        ids = column(table, patient, source)
        self.patient = ids.where(ids != "", None)
        self.typed = Typed(pd.DataFrame({"patient": self.patient, "excluded": None}))
        self.typed.rules += [
            filled("Every row has a patient id", self.patient, "no patient id. Fill it in.", ids),
            agreeing(
                "A patient id has one spelling",
                self.patient,
                self.patient.str.casefold(),
                "patient '{value}' is written in two letter cases. Use one.",
            ),
        ]

    def text(self, name: str) -> pd.Series:
        try:
            return column(self.table, name, self.source)
        except CoverslipError as error:
            self.typed.absent.append(str(error))
            return pd.Series("", self.table.index)

    def per_patient(self, key: str, name: str, values: pd.Series) -> None:
        self.typed.rows[key] = values
        problem = f"the rows of patient '{{value}}' disagree on {name}. Make them agree."
        self.typed.rules.append(
            agreeing(f"A patient has one {name}", values, self.patient, problem)
        )

    def number(self, name: str, low: float, high: float) -> pd.Series:
        text = self.text(name)
        values = _numbers(text)
        self.typed.rules += [
            filled(
                f"{name} holds numbers",
                values.where(_present(text).notna(), 0),
                f"{name} is '{{value}}'. Write a plain number, with no unit or thousands mark.",
                text,
            ),
            between(
                f"{name} is in range",
                values,
                low,
                high,
                f"{name} is {{value}}, outside {low:g} to {high:g}. Correct it, or its unit.",
                text,
            ),
        ]
        return values

    def coded(
        self, name: str, meanings: dict[str, object], exclude: tuple[str, ...], where: str
    ) -> tuple[pd.Series, pd.Series]:
        """Each row's meaning, and its code as it is compared."""
        text, declared = self.text(name), (*meanings, *exclude)
        codes = _present(text, declared).map(canonical, na_action="ignore")
        problem = (
            f"{name} is '{{value}}', which is not declared. Correct it, or list it in {where}."
        )
        allowed = list(map(canonical, declared))
        self.typed.rules.append(
            among(f"{name} holds declared values", codes, allowed, problem, text)
        )
        for value in exclude:
            self.typed.rows.loc[codes == canonical(value), "excluded"] = f"{name} is '{value}'"
        self.per_patient("code", name, codes)
        return codes.map({canonical(code): meaning for code, meaning in meanings.items()}), codes

    def classes(self, outcome: ClassOutcome) -> None:
        meanings: dict[str, object] = {name: name for name in outcome.classes}
        where = "outcome.classes or outcome.exclude"
        self.typed.rows["label"], _ = self.coded(
            outcome.column or "", meanings, outcome.exclude, where
        )

    def survival(self, outcome: SurvivalOutcome) -> None:
        event, days = outcome.event, _DAYS[outcome.unit]
        meanings: dict[str, object] = dict.fromkeys(event.happened, True)
        meanings |= dict.fromkeys(event.censored, False)
        where = "outcome.event, under happened, censored or exclude"
        self.typed.rows["event"], codes = self.coded(event.column, meanings, event.exclude, where)
        problem = f"{event.column} is '{{value}}', so unknown. Fill it in, or list it in {where}."
        self.typed.rules.append(
            filled(f"{event.column} is filled", codes, problem, self.text(event.column))
        )
        time = self.number(outcome.time, 0, round(120 * 365.25 / days))
        self.per_patient("time_days", outcome.time, time * days)

    def covariate(self, name: str) -> pd.Series:
        text = _present(self.text(name))
        numeric = _numbers(text.fillna("")).notna().sum()
        mostly = numeric > text.count() / 2 and text.nunique() > _MOST_CATEGORIES
        if numeric == text.count() or mostly:
            return self.number(name, -1e12, 1e12)
        return _categories(text.fillna(""))


def type_table(table: pd.DataFrame, cohort: CohortSettings, outcome: Outcome) -> Typed:
    """Type the columns that a study names."""
    typist = _Typist(table, str(cohort.table), str(cohort.patient))
    typed = typist.typed
    if isinstance(outcome, ClassOutcome):
        typist.classes(outcome)
    else:
        typist.survival(outcome)
    del typed.rows["code"]
    grouping = {SUBGROUP + name: name for name in cohort.subgroups}
    for key, name in (({"site": cohort.site} if cohort.site else {}) | grouping).items():
        typist.per_patient(key, name, _categories(typist.text(name)))
    for name in cohort.clinical:
        typist.per_patient(CLINICAL + name, name, typist.covariate(name))
    if cohort.slide:
        slides = typist.text(cohort.slide)
        typed.rows["slide"] = slides.where(slides != "", None)
        problem = "slide '{value}' is listed under two patients. Keep one."
        keys = typed.rows["slide"].str.casefold()
        typed.rules.append(agreeing("A slide has one patient", typist.patient, keys, problem))
    if cohort.mpp_column:
        mpp = typist.number(cohort.mpp_column, 0.01, 100)
        typed.rows["mpp"] = mpp
        problem = f"the rows of '{{value}}' disagree on {cohort.mpp_column}. Make them agree."
        keys = typed.rows["slide" if cohort.slide else "patient"]
        typed.rules.append(agreeing("A slide has one pixel size", mpp, keys, problem))
    typed.absent = list(dict.fromkeys(typed.absent))
    return typed
