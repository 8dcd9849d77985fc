"""Tables that come with new slides: whose they are, and the columns that a model reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from coverslip.cohort.assembly import absent_slides, id_key, match_rows, patients_in
from coverslip.cohort.omics import gather_omics, match_case, matching
from coverslip.cohort.settings import JoinedTable, OmicsSettings, TableSettings
from coverslip.cohort.sources import TableSource, read_sources
from coverslip.cohort.table import NoColumnError, column
from coverslip.cohort.values import present
from coverslip.contract.case import Case
from coverslip.core.errors import CoverslipError, bulleted, format_list
from coverslip.core.hashing import digest
from coverslip.core.settings import read_yaml
from coverslip.slides.discovery import SlideFile, name_fault
from coverslip.training.manifest import IdColumns
from coverslip.training.saved_model import SavedModel

_MOST_SEARCHED = 50  # columns, of a table that may have one for each gene
Values = Mapping[str, Mapping[str, Any]]  # columns by name, for each patient or slide


class PatientTableFile(JoinedTable, TableSettings):
    """How to read tables that a path alone does not describe."""


@dataclass(frozen=True)
class PatientTable:
    """What a table says of a batch's slides and patients.

    Attributes:
        owners: Each slide's patient.
        absent: Each patient's listed slides that have no file.
        patients: Each patient's clinical values.
        slides: Each slide's, where the model scores slides.
        omics: A row for each patient who has any.
    """

    owners: Mapping[str, str] = field(default_factory=dict)
    absent: Mapping[str, Sequence[str]] = field(default_factory=dict)
    patients: Values = field(default_factory=dict)
    slides: Values = field(default_factory=dict)
    omics: pd.DataFrame = field(default_factory=pd.DataFrame)

    def of_patient(self, patient: str) -> Case:
        """Give a patient's values, as a case that has no slides yet."""
        omics = self.omics.loc[patient] if patient in self.omics.index else None
        return Case(patient, clinical=self.patients.get(patient, {}), omics=omics)

    def digest_of(self, patient: str) -> str:
        """Hash all that the table says of a patient."""
        omics = self.omics.loc[patient].to_numpy().tobytes() if patient in self.omics.index else b""
        return digest([self.patients.get(patient), xxhash.xxh3_64_hexdigest(omics)])

    def of_slide(self, slide: str) -> Case:
        """Give a slide's values, which are its patient's unless it has its own."""
        case = self.of_patient(self.owners.get(slide, ""))
        return replace(case, name=slide, clinical={**case.clinical, **self.slides.get(slide, {})})


def _clinical(sources: Sequence[TableSource], keys: pd.Series, wanted: Sequence[str]) -> Values:
    values: dict[str, dict[str, Any]] = {key: {} for key in keys}
    for name in wanted:
        if source := next((each for each in sources if each.has(name)), None):
            for key, value in zip(keys, present(source.by_patient(name, keys)[0]), strict=True):
                values[key][name] = value
    return values


def _clinical_of_slides(
    main: TableSource, slide: str, slides: pd.Series, wanted: Sequence[str]
) -> Values:
    listed = column(main.table, slide, main.name)
    scored = listed.where(listed.isin(slides))
    cells = {name: main.across_events(name, scored) for name in wanted if main.has(name)}
    source = TableSource(pd.DataFrame(cells | {slide: listed}), main.name, slide)
    return _clinical([source], slides, wanted)


def _omics(
    sources: Sequence[TableSource], patients: pd.Series, names: Sequence[str]
) -> pd.DataFrame:
    if not any(matching(source.table.columns, names) for source in sources):
        return pd.DataFrame()
    omics, problems = gather_omics(sources, OmicsSettings(columns=tuple(names)), patients, ())
    if problems and (len(omics) or len(problems) > 1):  # that nobody has omics is no fault here
        raise CoverslipError(bulleted("The table cannot be used:", problems))
    return match_case(omics, names)


def _sources(path: Path, named: IdColumns, patients: Sequence[str]) -> list[TableSource]:
    """The patients' column may have any name that the study gave it, or be `patient`."""
    given = read_yaml(path) if path.suffix.lower() in (".yaml", ".yml") else {"table": str(path)}
    errors = []
    for patient in dict.fromkeys([named.patient or "patient", *named.joined, "patient"]):
        settings = PatientTableFile.parse({"patient": patient} | given, path)
        try:
            return read_sources(settings, lambda name: Path(name).expanduser(), patients)
        except NoColumnError as error:
            errors.append(error)
    raise errors[0]


def _column_of_files(table: TableSource, files: Sequence[SlideFile]) -> str:
    """The column that lists these files, whatever its name, so that an absent one is noticed."""
    ids = pd.Series([file.id for file in files], dtype=object)
    if match_rows(table.patients.to_frame("patient"), ids, None).notna().all():
        return "slide"  # the files are named after their patients
    for position, name in enumerate(table.table.columns[:_MOST_SEARCHED]):
        listed = pd.DataFrame(
            {"patient": "", "slide": table.table.iloc[:, position].astype(object)}
        )
        if match_rows(listed, ids, None).notna().mean() > 0.5:
            return name
    return "slide"


def read_patient_table(
    model: SavedModel, path: Path, files: Sequence[SlideFile], pattern: str | None
) -> PatientTable:
    """Read a table whose id columns are named as in the model's own study, or the tables that a
    YAML file describes."""
    named, covariates = model.manifest.id_columns, model.predictor().covariates
    ids = [file.id for file in files]
    main, *joined = _sources(path, named, patients_in(ids, pattern))
    rows, slide = pd.DataFrame({"patient": main.patients}), named.slide or "slide"
    slide = next(filter(main.has, [slide, "slide"]), None) or _column_of_files(main, files)
    if main.has(slide):
        main = main.with_ids(slide, ids)
        rows["slide"] = column(main.table, slide, main.name)
    rows = rows[rows["patient"] != ""].reset_index(drop=True)
    rows["patient"] = rows["patient"].groupby(rows["patient"].map(id_key)).transform("first")
    positions = match_rows(rows, pd.Series(ids, dtype=object), pattern)
    # A file that its name rules out fails alone, whether or not the table lists it.
    kept = (positions >= 0) | pd.Series([not name_fault(f.path.name) for f in files], dtype=bool)
    slide_ids, positions = [f.id for f in compress(files, kept)], positions[kept]
    if strays := [name for name, at in zip(slide_ids, positions, strict=True) if not at >= 0]:
        raise CoverslipError(
            f"{main.name} does not give one patient for {format_list(strays)}. List each slide"
            f" once, in a column '{slide}', or give --patient-from-slide."
        )
    matched, patients = rows.iloc[positions.astype(int)], rows["patient"].drop_duplicates()
    of_slides, by_patient = {}, [main, *joined]
    if "slide" in rows and model.method.unit == "slide":  # one patient's slides may differ
        own = _clinical_of_slides(main, slide, matched["slide"], covariates.clinical)
        of_slides = dict(zip(slide_ids, (own[name] for name in matched["slide"]), strict=True))
        by_patient = joined
    table = PatientTable(
        dict(zip(slide_ids, matched["patient"], strict=True)),
        absent_slides(rows, slide_ids) if files else {},
        _clinical(by_patient, patients, covariates.clinical),
        of_slides,
        _omics([main, *joined], patients, covariates.genes),
    )
    wanted = [*covariates.genes, *covariates.clinical]
    if wanted and table.omics.empty and not any([*table.patients.values(), *of_slides.values()]):
        raise CoverslipError(
            f"{main.name} has none of the model's columns, such as {format_list(wanted, 3)}."
        )
    return table
