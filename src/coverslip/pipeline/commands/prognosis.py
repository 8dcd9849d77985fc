"""Prognosis from a table alone, for any marker."""

from pathlib import Path

import pandas as pd
from pydantic import Field

from coverslip.cohort import assembly
from coverslip.cohort.columns import ColumnParser
from coverslip.cohort.expectations import validate
from coverslip.cohort.plausibility import unconfirmed
from coverslip.cohort.settings import TableSettings
from coverslip.cohort.sources import read_sources
from coverslip.core.errors import CoverslipError, bulleted
from coverslip.core.files import user_path
from coverslip.core.settings import Settings, read_yaml
from coverslip.reports.sections import Section, write_analysis
from coverslip.tasks.classification.outcome import ClassOutcome
from coverslip.tasks.survival.marker_analysis import Marker, prognosis_sections
from coverslip.tasks.survival.outcome import SurvivalOutcome


class PrognosisCohort(TableSettings):
    """The tables, and the columns to adjust for."""

    table: str
    patient: str
    clinical: tuple[str, ...] = ()


class MarkerSettings(Settings):
    """A numeric column, or the ratio of two. A higher value is taken to be worse."""

    column: str
    over: str | None = None
    cutoff: float | None = Field(None, description="default: this cohort's median")


class StageSettings(ClassOutcome):
    """A column of stages, from the lowest."""

    column: str


class PrognosisFile(Settings):
    """What `coverslip prognosis` reads."""

    cohort: PrognosisCohort
    outcome: SurvivalOutcome
    marker: MarkerSettings
    stage: StageSettings | None = None


def _patients(file: PrognosisFile, folder: Path) -> tuple[pd.DataFrame, dict[str, str]]:
    """Read the patients who can be analysed, and why each other one cannot."""
    sources = read_sources(file.cohort, lambda name: folder / Path(name).expanduser())
    parser, marker = ColumnParser(sources, file.cohort.confirmed), file.marker
    file.outcome.read(parser)
    parsed = parser.parsed
    parsed.outcome_columns = parser.columns_read
    if file.stage:
        file.stage.read(parser, "stage")
    values = parser.measured(marker.column, -1e12, 1e12)
    if marker.over:
        values /= parser.measured(marker.over, 0, 1e12).where(lambda bottom: bottom > 0)
    parser.keep("marker", marker.column, values)
    parser.clinical(file.cohort.clinical, [file.cohort.patient], ["label"])
    if problems := parsed.absent or [
        *(p for finding in validate(parsed.rules, sources[0].name) for p in finding.problems),
        *parsed.misused,
        *unconfirmed(parsed.doubts, file.cohort.confirmed),
    ]:
        raise CoverslipError(bulleted("The table cannot be used:", problems))
    cohort = assembly.with_outcomes(assembly.from_rows(parsed.rows), file.outcome.required)
    for reason, lacking in {
        "no marker": lambda units: units["marker"].isna(),
        "no stage": lambda units: units.get("label", units["patient"]).isna(),
        "no follow-up": lambda units: units["time_days"] == 0,
    }.items():
        cohort = cohort.without_patients(
            dict.fromkeys(cohort.units["patient"][lacking(cohort.units)], reason)
        )
    if cohort.units.empty:
        raise CoverslipError(
            f"Everyone is left out: {', '.join(sorted(set(cohort.left_out.values())))}."
        )
    return cohort.units, cohort.left_out


def prognosis(path: Path | str, out: Path | str) -> dict[str, pd.DataFrame]:
    """Relate a marker in a table to survival, as `coverslip prognosis` does.

    Args:
        path: A YAML file with `cohort`, `outcome` and `marker`. Its paths are relative to the
            current folder.
        out: The folder for the report.

    Returns:
        The report's tables, by title.

    Example:
        >>> prognosis("ratio.yaml", "ratio")["Hazard ratios"]  # doctest: +SKIP
    """
    path, out = user_path(path), user_path(out)
    file = PrognosisFile.parse(read_yaml(path), path)
    table, left_out = _patients(file, Path())
    cutoff = table["marker"].median() if file.marker.cutoff is None else file.marker.cutoff
    how = (
        "as given"
        if file.marker.cutoff is not None
        else "this cohort's median; give it as marker.cutoff to test it on another"
    )
    name = " / ".join(filter(None, [file.marker.column, file.marker.over]))
    if (table["marker"] > cutoff).nunique() < 2:
        raise CoverslipError(
            f"{path}: every patient's {name} is on one side of {cutoff:g}. Set marker.cutoff"
            f" between {table['marker'].min():g} and {table['marker'].max():g}."
        )
    marker = Marker(
        "marker", table["marker"], table["marker"] > cutoff, f"High is above {cutoff:.4g}, {how}."
    )
    stage = (
        table["label"].astype(pd.CategoricalDtype(file.stage.classes, True)) if file.stage else None
    )
    absent = pd.DataFrame(left_out.items(), columns=["patient", "reason"])
    counts = absent["reason"].value_counts().rename("patients").reset_index()
    flow = Section(
        "Patients",
        f"{len(table)} of {len(table) + len(absent)} are analysed.",
        {"Left out": counts, "Who was left out": absent} if left_out else {},
    )
    sections = [*prognosis_sections(table, marker, stage, {}), flow]
    source = f"prognosis {Path(file.cohort.table).resolve()} {name} {file.outcome.time}"
    write_analysis(out, source, f"Prognosis: {path.stem}", f"The marker is {name}.", sections)
    return {title: found for section in sections for title, found in section.tables.items()}
