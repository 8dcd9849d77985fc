"""The `outcome` section of a study that predicts a time to an event."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from coverslip.cohort.labels import canonical, require_distinct
from coverslip.contract.outcome import Outcome
from coverslip.core.settings import Rising, Settings

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.cohort.adequacy import RequiredGroup
    from coverslip.cohort.columns import ColumnParser
    from coverslip.contract.task import Task


class EventCoding(Settings):
    """What each value of the event column means. It is never guessed."""

    column: str
    happened: tuple[str, ...] = Field(min_length=1)
    censored: tuple[str, ...]
    exclude: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct(self.happened, self.censored, self.exclude)
        return self


class SurvivalOutcome(Outcome):
    """A time to an event, or to the end of follow-up."""

    required = ("time_days", "event")

    time: str
    unit: Literal["days", "months", "years"] | None = None
    censored_time: str | None = Field(None, description="if the censored have their own column")
    start: str | None = Field(None, description="a column of dates; the times are then dates too")
    dates: Literal["day-first", "month-first"] | None = None
    event: EventCoding
    horizons_years: Rising = Field((1, 2, 3, 5), description="at which predictions are made")

    @model_validator(mode="after")
    def _check_unit_or_start(self) -> Self:
        if (self.unit is None) == (self.start is None):
            raise ValueError("give unit (days, months or years) for durations, or start for dates")
        return self

    def read(self, parser: ColumnParser) -> None:
        event = self.event
        meanings = dict.fromkeys(event.happened, True) | dict.fromkeys(event.censored, False)
        where = "outcome.event, under happened, censored or exclude"
        parser.parsed.rows["event"], codes = parser.coded(
            event.column, meanings, event.exclude, where
        )
        problem = f"{event.column} is '{{value}}', so unknown. Fill it in, or list it in {where}."
        # Whoever a joined table does not list has no outcome recorded, which is no error.
        codes = codes.mask(parser.unlisted(event.column), "")
        parser.require_filled(event.column, "is filled", codes, problem)
        ends = list(filter(None, [self.time, self.censored_time]))
        if self.unit:
            times = [parser.days(name, self.unit) for name in ends]
        else:
            times = parser.days_since(str(self.start), ends, self.dates)
        time = times[0].where(codes.isin([*map(canonical, event.happened)]), times[-1])
        parser.keep("time_days", self.time, time, per_patient=True)
        if self.unit:
            from coverslip.cohort.plausibility import follow_up_doubts

            parser.parsed.doubts += follow_up_doubts(
                self.time, self.unit, time, self.horizons_years
            )

    def task(self) -> Task:
        from coverslip.tasks.survival.task import Survival

        return Survival(self.horizons_years)

    def required_groups(self, units: pd.DataFrame) -> list[RequiredGroup]:
        from coverslip.cohort.adequacy import RequiredGroup

        # A fold without events has no C-index.
        return [RequiredGroup("with an event", units["event"], in_test_set=True, in_folds=True)]

    def describe(self, row: pd.Series) -> str:
        from coverslip.cohort.plausibility import YEAR_DAYS

        what = "the event" if row["event"] else "censored"
        return f"{what} at {row['time_days'] / YEAR_DAYS:.1f} years"
