"""Parsing a table of text into typed columns, with the rules that the text must obey."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pandas as pd

from coverslip.cohort import plausibility
from coverslip.cohort.dates import DateOrder, day_numbers, order_of
from coverslip.cohort.expectations import Rule, agreeing, among, between, filled
from coverslip.cohort.identity import column_doubts
from coverslip.cohort.labels import canonical
from coverslip.cohort.omics import matching
from coverslip.cohort.plausibility import DAYS, YEAR_DAYS, Doubt
from coverslip.cohort.settings import CohortSettings
from coverslip.cohort.sources import TableSource
from coverslip.cohort.table import column
from coverslip.cohort.table_files import tidy
from coverslip.cohort.values import categories, present
from coverslip.core.errors import CoverslipError, suggest
from coverslip.core.spreadsheet import numbers

CLINICAL, SUBGROUP = "clinical:", "subgroup:"
_LONGEST_DAYS = 120 * YEAR_DAYS
_MOST_CATEGORIES = 12


@dataclass
class ParsedTable:
    """A typed row for each row of the table. `excluded` is a reason to leave its patient out."""

    rows: pd.DataFrame
    rules: list[Rule] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    outcome_columns: list[str] = field(default_factory=list)
    misused: list[str] = field(default_factory=list)  # columns that give the outcome away
    doubts: list[Doubt] = field(default_factory=list)


class ColumnParser:
    """Turns a table's text into typed columns in `parsed`, with the rules that it must obey.

    Each column comes from the first of the sources that has it.
    """

    def __init__(self, sources: Sequence[TableSource], confirmed: Collection[str] = ()) -> None:
        self._main, self._joined, self._confirmed = sources[0], sources[1:], confirmed
        self._shown: dict[str, pd.Series] = {}
        self._tables: dict[str, str] = {}  # of the columns that come from a joined table
        self._unlisted: dict[str, pd.Series] = {}
        ids = self._main.patients
        self.patient = ids.where(ids != "", None)
        self.owner, self.owner_kind = self.patient, "patient"  # who has one outcome
        self.parsed = ParsedTable(pd.DataFrame({"patient": self.patient, "excluded": None}))
        self.parsed.rules += [
            filled("Every row has a patient id", self.patient, "no patient id. Fill it in.", ids),
            agreeing(
                "A patient id has one spelling",
                self.patient,
                self.patient.str.casefold(),
                "patient '{value}' is written in two letter cases. Use one.",
            ),
        ]

    @property
    def columns_read(self) -> list[str]:
        return [str(shown.name) for shown in self._shown.values()]

    @property
    def column_names(self) -> list[str]:
        """The columns of all its tables."""
        return [name for own in (self._main, *self._joined) for name in own.table.columns]

    def _source(self, name: str) -> TableSource:
        return next((s for s in (self._main, *self._joined) if s.has(name)), self._main)

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """Find the columns, of any table, that some names or patterns such as `*_mut` give."""
        names = self.column_names
        exact, found = {tidy(name): name for name in reversed(names)}, dict[str, str]()
        for pattern in patterns:
            own = [exact[tidy(pattern)]] if tidy(pattern) in exact else matching(names, [pattern])
            found |= {tidy(name): exact[tidy(name)] for name in own}
            if not own:
                self.parsed.absent.append(
                    f"{self._main.name} has no column '{pattern}'. {suggest(pattern, names)}"
                )
        return list(found.values())

    @contextmanager
    def as_one_check(self, title: str) -> Iterator[None]:
        """Report all the rules that are added meanwhile under one title."""
        before = len(self.parsed.rules)
        yield
        self.parsed.rules[before:] = [replace(r, title=title) for r in self.parsed.rules[before:]]

    def slides(self, name: str, own_outcomes: bool) -> None:
        """Add the column of slides. With `own_outcomes`, a patient's slides may differ."""
        slides = self._text(name, lambda: column(self._main.table, name, self._main.name))
        self.parsed.rows["slide"] = slides.where(slides != "", None)
        problem = "slide '{value}' is listed under two patients. Keep one."
        keys = self.parsed.rows["slide"].str.casefold()
        self.parsed.rules.append(agreeing("A slide has one patient", self.patient, keys, problem))
        if own_outcomes:
            self.owner, self.owner_kind = keys, "slide"

    def text(self, name: str, of_slide: bool = False) -> pd.Series:
        """Read a column as text, with a value for each row of the main table.

        `of_slide` says that a patient's slides may differ in it, whatever the study predicts for.
        """
        slides = self.parsed.rows.get("slide") if of_slide or self.owner_kind == "slide" else None
        return self._text(name, lambda: self._main.across_events(name, slides))

    def _text(self, name: str, from_main: Callable[[], pd.Series]) -> pd.Series:
        source = self._source(name)
        try:
            if source is self._main:
                self._shown[name] = from_main()
                return self._shown[name]
            text, rows = source.by_patient(name, self._main.patients)
        except CoverslipError as error:
            if str(error) not in self.parsed.absent:
                self.parsed.absent.append(str(error))
            self._shown[name] = pd.Series("", self.patient.index)
            return self._shown[name]
        self._shown[name] = text.set_axis(rows).rename(column(source.table, name, "").name)
        self._tables[name] = source.name
        self._unlisted[name] = pd.Series(pd.isna(rows), text.index)
        return text

    def keep(self, key: str, name: str, values: pd.Series, per_patient: bool = False) -> None:
        """Add a column on which all rows of a patient, or of a scored slide, must agree."""
        self.parsed.rows[key] = values
        self._require_agreement(name, values, per_patient)

    def _require_agreement(self, name: str, values: pd.Series, per_patient: bool) -> None:
        owner, kind = (self.patient, "patient") if per_patient else (self.owner, self.owner_kind)
        problem = f"the rows of {kind} '{{value}}' disagree on {name}. {self._main.how_to_agree}"
        self.parsed.rules.append(agreeing(f"A {kind} has one {name}", values, owner, problem))

    def unlisted(self, name: str) -> pd.Series:
        """Mark the rows whose patient is absent from the joined table that a column came from."""
        return self._unlisted.get(name, pd.Series(False, self.patient.index))

    def _require(self, name: str, rule: Rule) -> None:
        self.parsed.rules.append(replace(rule, source=self._tables.get(name)))

    def require_filled(self, name: str, title: str, values: pd.Series, problem: str) -> None:
        """Fail each row in which `values` is missing. `problem` shows its text as `{value}`."""
        self._require(name, filled(f"{name} {title}", values, problem, self._shown[name]))

    def number(
        self, name: str, low: float, high: float, text: pd.Series | None = None, advice: str = ""
    ) -> pd.Series:
        """Read a column of numbers from `low` to `high`.

        `text` replaces its own, once tidied. `advice` ends the message for other text.
        """
        text = self.text(name) if text is None else text
        values = numbers(text)
        problem = f"{name} is '{{value}}'. Write a plain number, with no unit or thousands mark."
        problem += advice
        if self._source(name).codes_of(name):
            problem += " If that is a value label, declare its code missing, or remove the label."
        self.require_filled(name, "holds numbers", values.where(present(text).notna(), 0), problem)
        problem = f"{name} is {{value}}, outside {low:g} to {high:g}. Correct it, or its unit."
        self._require(
            name, between(f"{name} is in range", values, low, high, problem, self._shown[name])
        )
        return values

    def measured(
        self, name: str, low: float, high: float, text: pd.Series | None = None, advice: str = ""
    ) -> pd.Series:
        """Read a `number`, and refuse one that looks like a code for unknown, such as 999."""
        values = self.number(name, low, high, text, advice)
        why = f"which looks like a code for unknown. Leave such cells empty.{advice}"
        self.doubt_rows(name, "is plausible", plausibility.missing_codes(name, values), why)
        return values

    def doubt_rows(self, name: str, title: str, doubtful: pd.Series, why: str) -> None:
        """Fail the `doubtful` rows of a column, unless the study lists it as confirmed."""
        if not plausibility.is_confirmed(name, self._confirmed):
            problem = f"{name} is {{value}}, {why} {plausibility.how_to_confirm(name)}"
            self.require_filled(name, title, pd.Series(0, doubtful.index).mask(doubtful), problem)

    def exclude(self, name: str, codes: pd.Series, excluded: Sequence[str]) -> None:
        """Leave out each patient for whom a column's canonical `codes` hold an `excluded` value."""
        for value in excluded:
            self.parsed.rows.loc[codes == canonical(value), "excluded"] = f"{name} is '{value}'"

    def coded(
        self,
        name: str,
        meanings: Mapping[str, object],
        exclude: tuple[str, ...],
        where: str,
        unknown: tuple[str, ...] = (),
    ) -> tuple[pd.Series, pd.Series]:
        """Read a column of codes that the study declares in `where`. Return meanings and codes.

        A code in `exclude` leaves its patient out. One in `unknown` only has no meaning.
        """
        text, declared = self.text(name), (*meanings, *exclude, *unknown)
        allowed, labelled = list(map(canonical, declared)), self._source(name).codes_of(name)
        if labelled and not set(map(canonical, labelled)) & set(allowed):  # it declares the codes
            text = text.map(lambda cell: labelled.get(cell, cell))
        codes = present(text, declared).map(canonical, na_action="ignore")
        problem = (
            f"{name} is '{{value}}', which is not declared. Correct it, or list it in {where}."
        )
        self._require(
            name, among(f"{name} holds declared values", codes, allowed, problem, self._shown[name])
        )
        self.exclude(name, codes, exclude)
        self._require_agreement(name, codes, per_patient=True)
        return codes.map({canonical(code): meaning for code, meaning in meanings.items()}), codes

    def days(self, name: str, unit: str) -> pd.Series:
        """Read a column of durations in `unit`, as days."""
        return DAYS[unit] * self.measured(name, 0, round(_LONGEST_DAYS / DAYS[unit]))

    def days_since(self, start: str, ends: list[str], order: DateOrder | None) -> list[pd.Series]:
        """Read each of the date columns `ends` as days since the column `start`."""
        texts = {name: self.text(name) for name in (start, *ends)}
        try:
            order = order or order_of(pd.concat(texts.values()), " and ".join(texts))
        except CoverslipError as error:
            self.parsed.absent.append(str(error))
            return [pd.Series(float("nan"), self.patient.index)]
        days = {name: day_numbers(text, order) for name, text in texts.items()}
        for name, text in texts.items():
            problem = f"{name} is '{{value}}'. Write a whole date, {order} or as 2021-03-25."
            known = days[name].where(present(text).notna(), 0)
            self.require_filled(name, "holds dates", known, problem)
        times = [days[name] - days[start] for name in ends]
        for name, time in zip(ends, times, strict=True):
            problem = f"{name} is {{value}}, before {start} or 120 years after it. Correct one."
            self._require(
                name,
                between(
                    f"{name} follows {start}", time, 0, _LONGEST_DAYS, problem, self._shown[name]
                ),
            )
        return times

    def require_apart(self, key: str, names: Sequence[str], others: Sequence[str | None]) -> None:
        """Record a problem if the setting `key` names an outcome column, or one of `others`."""
        taken = {tidy(name) for name in (*self.parsed.outcome_columns, *others) if name}
        self.parsed.misused += [
            f"{key} names {name}, which is the outcome or an id. Remove it."
            for name in names
            if tidy(name) in taken
        ]

    def clinical(
        self, names: Sequence[str], ids: Sequence[str | None], outcome: Sequence[str]
    ) -> None:
        """Add the clinical columns, none of which may repeat the typed columns `outcome`."""
        rows = self.parsed.rows
        outcomes = [rows[key] for key in rows.filter([*{*outcome, "event", "time_days"}])]
        if names and "time_days" not in rows:  # as typed too: before a cut-off, and each target
            for text in (present(self.text(name)) for name in self.parsed.outcome_columns):
                values = numbers(text.fillna(""))
                outcomes.append(values if values.count() > text.count() / 2 else text)
        for name in names:
            self.keep(CLINICAL + name, name, self.covariate(name))
            before = len(self.parsed.misused)
            self.require_apart("cohort.clinical", [name], ids)
            if len(self.parsed.misused) == before and any(
                plausibility.repeats(rows[CLINICAL + name], each) for each in outcomes
            ):
                problem = f"{name} says just what the outcome does. Remove it from cohort.clinical."
                self.parsed.doubts.append(Doubt(name, problem))

    def covariate(self, name: str) -> pd.Series:
        """Read a column as numbers if it mostly holds them, and otherwise as categories."""
        text = present(self.text(name))
        numeric = numbers(text.fillna("").str.rstrip("% ")).notna().sum()  # 60% is then refused
        mostly = numeric > text.count() / 2 and text.nunique() > _MOST_CATEGORIES
        if numeric == text.count() or mostly:
            return self.measured(name, -1e12, 1e12)
        return categories(text.fillna(""))


def parse_table(
    sources: Sequence[TableSource],
    cohort: CohortSettings,
    read_outcome: Callable[[ColumnParser], None],
    required: Sequence[str],
    per_slide: bool = False,
) -> ParsedTable:
    """Parse the columns that a study names. `read_outcome` adds at least the `required` ones.

    With `per_slide`, a patient's slides may differ in their outcome.
    """
    parser = ColumnParser(sources, cohort.confirmed)
    parsed = parser.parsed
    if cohort.slide:
        parser.slides(cohort.slide, per_slide)
    read_outcome(parser)
    parsed.outcome_columns = parser.columns_read
    parser.require_apart("cohort.site", [cohort.site] if cohort.site else [], [cohort.patient])
    if cohort.site:
        parser.keep("site", cohort.site, categories(parser.text(cohort.site)), per_patient=True)
    for name in cohort.subgroups:
        parser.keep(SUBGROUP + name, name, categories(parser.text(name)))
    parser.clinical(cohort.clinical, [cohort.patient, cohort.slide], required)
    parsed.doubts += column_doubts(sources[0].table, sources[0].patients, parsed.rows.get("site"))
    if cohort.mpp_column:
        text = parser.text(cohort.mpp_column, of_slide=True)
        mpp = parser.number(cohort.mpp_column, 0.01, 100, text)
        parsed.rows["mpp"] = mpp
        problem = f"the rows of '{{value}}' disagree on {cohort.mpp_column}. Make them agree."
        keys = parsed.rows["slide" if cohort.slide else "patient"]
        parsed.rules.append(agreeing("A slide has one pixel size", mpp, keys, problem))
    return parsed
