"""The `cohort`, `outcome` and `split` sections of a study file."""

import unicodedata
from typing import Literal, Self

from pydantic import Field, model_validator

from coverslip.core.settings import IdPattern, Settings


class CohortSettings(Settings):
    """Where the data is, and which columns say what."""

    table: str | None = Field(None, description="a row per patient or per slide")
    sheet: str | None = Field(None, description="of a workbook; default: the first")
    encoding: str = "utf-8-sig"
    patient: str | None = None
    slide: str | None = None
    site: str | None = None
    clinical: tuple[str, ...] = Field((), description="columns for the clinical baseline")
    subgroups: tuple[str, ...] = Field((), description="columns to report and gate by")
    slides: str | None = None
    features: str | None = None
    tiles: str | None = Field(None, description="a folder of images for each class")
    test_tiles: str | None = None
    folds: str | None = None
    patient_from_slide: IdPattern | None = None
    group_by: Literal["file"] | None = Field(None, description="for tiles without patient ids")
    mpp: float | None = Field(None, ge=0.01, le=100, description="where a header has none")
    mpp_column: str | None = Field(None, description="overrides the header where it is filled")
    allow_failed_slides: int = Field(0, ge=0)
    simulated: bool = False

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if sum(folder is not None for folder in (self.slides, self.features, self.tiles)) != 1:
            raise ValueError("give exactly one of slides, features and tiles")
        if self.tiles is None:
            if not (self.table and self.patient):
                raise ValueError("give table, and patient (its column of patient ids)")
            if self.test_tiles or self.group_by:
                raise ValueError("test_tiles and group_by go with tiles")
            return self
        if self.table or self.site or self.clinical or self.subgroups:
            raise ValueError("tiles take their labels from their folders, so there is no table")
        if self.mpp is None:
            raise ValueError("give mpp, the tiles' microns per pixel")
        if (self.patient_from_slide is None) == (self.group_by is None):
            raise ValueError(
                "give patient_from_slide, a pattern for the patient in each file name, or"
                " `group_by: file` if the tiles have no patient ids"
            )
        return self


def canonical(value: str) -> str:
    """The form in which labels are compared: no case or full-width forms, and 1.0 the same as 1."""
    value = unicodedata.normalize("NFKC", value)
    whole, point, fraction = value.replace(",", ".").partition(".")
    if point and whole.lstrip("-").isdigit() and not fraction.strip("0"):
        return whole
    return value.strip().casefold()


def _require_distinct(*lists: tuple[str, ...]) -> None:
    values = [canonical(value) for values in lists for value in values]
    if twice := [value for value in values if values.count(value) > 1]:
        raise ValueError(f"'{twice[0]}' is listed twice")


class ClassOutcome(Settings):
    """One of several classes. Their order is kept: a higher score means a later class."""

    column: str | None = None
    classes: tuple[str, ...] = Field(min_length=2)
    exclude: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        _require_distinct(self.classes, self.exclude)
        return self


class EventCoding(Settings):
    """What each value of the event column means. It is never guessed."""

    column: str
    happened: tuple[str, ...] = Field(min_length=1)
    censored: tuple[str, ...]
    exclude: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        _require_distinct(self.happened, self.censored, self.exclude)
        return self


class SurvivalOutcome(Settings):
    """A time to an event, or to the end of follow-up."""

    time: str
    unit: Literal["days", "months", "years"]
    event: EventCoding


Outcome = ClassOutcome | SurvivalOutcome


class SplitSettings(Settings):
    """How patients are divided."""

    folds: int = Field(5, ge=0, le=20, description="default: the method's; 0: a test set alone")
    by: Literal["patient", "site"] = "patient"
    test_fraction: float | None = Field(None, ge=0, le=0.5, description="default: by cohort size")
    test_sites: tuple[str, ...] = ()
    salt: str = Field("coverslip", description="changing it draws another test set")
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds is 0, or 2 and more")
        if self.test_fraction and (self.by == "site" or self.test_sites):
            raise ValueError("hospitals are held out by test_sites; leave test_fraction out")
        return self
