"""The `outcome` section of a study file, in each of its shapes."""

import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from coverslip.core.settings import Settings


def canonical(value: str) -> str:
    """The form in which labels are compared: no case or full-width forms, and 1.0 the same as 1."""
    value = unicodedata.normalize("NFKC", value)
    whole, point, fraction = value.replace(",", ".").partition(".")
    if point and whole.lstrip("-").isdigit() and not fraction.strip("0"):
        return whole
    return value.strip().casefold()


def require_distinct(*lists: tuple[str, ...]) -> None:
    """For validators: no label may be in two places."""
    values = [canonical(value) for values in lists for value in values]
    if twice := [value for value in values if values.count(value) > 1]:
        raise ValueError(f"'{twice[0]}' is listed twice")


def _rising(values: tuple[float, ...]) -> tuple[float, ...]:
    if not values or values[0] <= 0 or list(values) != sorted(set(values)):
        raise ValueError("give positive numbers, each above the last")
    return values


Rising = Annotated[tuple[float, ...], AfterValidator(_rising)]


class ClassOutcome(Settings):
    """One of several classes. Their order is kept: a higher score means a later class."""

    required: ClassVar = ("label",)  # typed columns without which a patient cannot be evaluated

    column: str | None = None
    classes: tuple[str, ...] = Field(min_length=2)
    merge: dict[str, tuple[str, ...]] = Field({}, description="a class: other values that mean it")
    exclude: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct(self.classes, self.exclude, *self.merge.values())
        if unknown := [name for name in self.merge if name not in self.classes]:
            raise ValueError(f"merge names '{unknown[0]}', which is not among classes")
        return self

    @property
    def meanings(self) -> dict[str, str]:
        """The class that each declared value means."""
        return {value: name for name in self.classes for value in (name, *self.merge.get(name, ()))}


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


class SurvivalOutcome(Settings):
    """A time to an event, or to the end of follow-up."""

    required: ClassVar = ("time_days", "event")

    time: str
    unit: Literal["days", "months", "years"] | None = None
    censored_time: str | None = Field(None, description="if the censored have their own column")
    start: str | None = Field(None, description="a column of dates; the times are then dates too")
    dates: Literal["day-first", "month-first"] | None = None
    event: EventCoding
    horizons_years: Rising = Field((1, 2, 3, 5), description="at which predictions are made")

    @model_validator(mode="after")
    def _measured(self) -> Self:
        if (self.unit is None) == (self.start is None):
            raise ValueError("give unit (days, months or years) for durations, or start for dates")
        return self


class CellOutcome(Settings):
    """Cells of some classes, marked in annotations."""

    required: ClassVar = ()

    classes: tuple[str, ...] = Field(min_length=1)
    match_um: float = Field(3.0, gt=0, description="how near a detection must be to its cell")

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct(self.classes)
        return self


def group_names(cutoffs: tuple[float, ...]) -> list[str]:
    """The names of the ranges that cut-offs make."""
    between = [f"{low:g} to <{high:g}" for low, high in zip(cutoffs, cutoffs[1:], strict=False)]  # noqa: RUF007
    return [f"<{cutoffs[0]:g}", *between, f"≥{cutoffs[-1]:g}"]


def group_of(value: float, cutoffs: tuple[float, ...]) -> str:
    """The range of an unrounded value."""
    return group_names(cutoffs)[bisect_right(cutoffs, value)]


class ScoreOutcome(Settings):
    """A pathologist's score of a slide, such as TPS, and optionally a combined score."""

    required: ClassVar = ("reference",)

    column: str
    cutoffs: Rising = (1, 50)
    combined: str | None = Field(None, description="the column of CPS")
    combined_cutoffs: Rising = (1,)


class NodalOutcome(Settings):
    """A patient's number of positive nodes, other readings of it, and optionally survival."""

    required: ClassVar = ("reference",)

    column: str
    readings: dict[str, str] = Field({}, description="a reading's name: its column of counts")
    stages: dict[str, int] = Field(
        {"N0": 0, "N1": 1, "N2": 3, "N3a": 7, "N3b": 16}, description="the fewest positive nodes"
    )
    survival: SurvivalOutcome | None = None

    @model_validator(mode="after")
    def _staged(self) -> Self:
        counts = sorted(self.stages.values())
        if len(set(counts)) < max(2, len(counts)) or counts[0] != 0:
            raise ValueError("stages need different counts, the lowest of them 0")
        return self

    @property
    def stage_names(self) -> list[str]:
        return sorted(self.stages, key=lambda name: self.stages[name])

    def stage(self, positive: float) -> str:
        """The N stage of so many positive nodes."""
        return self.stage_names[bisect_right(sorted(self.stages.values()), positive) - 1]


Outcome = ClassOutcome | SurvivalOutcome | CellOutcome | ScoreOutcome | NodalOutcome


def classes_compatible(theirs: Sequence[str], ours: Sequence[str]) -> bool:
    """Whether two lists of classes can mean the same: names may differ, but not change places."""
    theirs, ours = ([name.casefold() for name in names] for names in (theirs, ours))
    return len(theirs) == len(ours) and all(
        name == own or name not in ours for name, own in zip(theirs, ours, strict=True)
    )


def is_truth(column: str) -> bool:
    """Whether a typed column tells of the outcome, and so is hidden from a predictor."""
    return column in ("label", "time_days", "event") or column.startswith(("reference", "reading:"))
