"""The `cohort`, `omics` and `split` sections of a study file."""

from pathlib import PurePath
from typing import Literal, Self

from pydantic import Field, model_validator

from coverslip.core.settings import IdPattern, Settings


class TableFile(Settings):
    """A table, and how to read it."""

    table: str | None = Field(None, description="a row per patient or per slide")
    sheet: str | None = Field(None, description="of a workbook; default: the first")
    encoding: str = "utf-8-sig"
    patient: str | None = None
    events: tuple[str, ...] = Field(
        (), description="REDCap's events to read; default: all", exclude_if=lambda names: not names
    )


class JoinedTable(TableFile):
    """A table to join. Its patient column has the first table's name by default."""

    table: str
    genes: str | None = Field(None, description="the column of names, if each row is a gene")
    patient_from_sample: IdPattern | None = None
    suffix: str = Field("", description="added to each gene's name")


class TableSettings(TableFile):
    """A table, and others whose columns are joined to it on the patient."""

    join: tuple[JoinedTable, ...] = ()
    confirmed: tuple[str, ...] = Field(
        (), description="what `check` flags, but is right", exclude_if=lambda names: not names
    )


class CohortSettings(TableSettings):
    """Where the data is, and which columns say what."""

    slide: str | None = None
    site: str | None = None
    clinical: tuple[str, ...] = Field((), description="columns for the clinical baseline")
    subgroups: tuple[str, ...] = Field((), description="columns to report and gate by")
    slides: str | None = None
    features: str | tuple[str, ...] | None = Field(None, description="one folder, or several")
    tiles: str | None = Field(None, description="a folder of images for each class")
    test_tiles: str | None = None
    folds: str | None = None
    tissue: str | None = Field(None, description="a folder of outlines that replace the masks")
    tile_size: int | None = Field(None, ge=1, description="level-0 pixels, for bags that lack it")
    patient_from_slide: IdPattern | None = None
    group_by: Literal["file"] | None = Field(None, description="for files without patient ids")
    mpp: float | None = Field(None, ge=0.01, le=100, description="where a header has none")
    mpp_column: str | None = Field(None, description="overrides the header where it is filled")
    allow_failed_slides: int = Field(0, ge=0)
    simulated: bool = False

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.tiles is not None and (self.slides, self.features) != (None, None):
            raise ValueError("tiles go with neither slides nor features")
        if self.features == ():
            raise ValueError("features lists no folder")
        if self.tissue and (self.features or not self.slides):
            raise ValueError("tissue goes with slides, and not with features")
        if self.test_tiles and not self.tiles:
            raise ValueError("test_tiles goes with tiles")
        if self.tiles and self.table:
            raise ValueError("tiles take their labels from their folders, so there is no table")
        if self.tiles and self.mpp is None:
            raise ValueError("give mpp, the tiles' microns per pixel")
        if self.table:
            if not self.patient or self.group_by:
                raise ValueError("with a table, give patient (its column of ids), not group_by")
            return self
        columns = (self.patient, self.slide, self.site, self.mpp_column, *self.clinical)
        if any((*columns, *self.subgroups, *self.join)) or self.features or not self.folders:
            raise ValueError("give table, and patient (its column of patient ids)")
        if (self.patient_from_slide is None) == (self.group_by is None):
            raise ValueError(
                "without a table, give patient_from_slide, a pattern for the patient in each file"
                " name, or `group_by: file` if the files have no patient ids"
            )
        return self

    @property
    def feature_folders(self) -> tuple[str, ...]:
        return (self.features,) if isinstance(self.features, str) else self.features or ()

    @property
    def folders(self) -> dict[str, str]:
        """The folders of slides, bags or tiles by key. A second one of bags is `features 2`."""
        given = {key: getattr(self, key) for key in ("slides", "tiles", "test_tiles")}
        for number, folder in enumerate(self.feature_folders, start=1):
            given["features" if number == 1 else f"features {number}"] = folder
        return {key: folder for key, folder in given.items() if folder}

    def file(self, path: str) -> str:
        """Complete a slide's or a bag's path, which has its folder only if there is a list."""
        folder = self.features if isinstance(self.features, str) else self.slides
        return str(PurePath(folder or "", path))

    @property
    def tables(self) -> list[str]:
        return [each.table for each in (self, *self.join) if each.table]


class OmicsSettings(Settings):
    """Which columns of the study's tables are molecular features."""

    columns: tuple[str, ...] = Field(min_length=1, description="names, with * for any text")


class SplitSettings(Settings):
    """How patients are split into folds and a test set."""

    folds: int = Field(5, ge=0, le=20, description="default: the method's; 0: a test set alone")
    by: Literal["patient", "site"] = "patient"
    test_fraction: float | None = Field(None, ge=0, le=0.5, description="default: by cohort size")
    test_sites: tuple[str, ...] = ()
    salt: str = Field("coverslip", description="changing it draws another test set")
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds is 0, or 2 and more")
        if self.test_fraction and (self.by == "site" or self.test_sites):
            raise ValueError("hospitals are held out by test_sites; leave test_fraction out")
        return self
