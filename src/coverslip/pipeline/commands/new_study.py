"""Drafting a study file from a look at a table and a folder. Nothing about outcomes is guessed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from coverslip.cohort import r_names, redcap
from coverslip.cohort.assembly import have_files, match_rows, patients_in
from coverslip.cohort.identity import joined_by, names_a_person, names_a_record, names_an_id
from coverslip.cohort.table import UNICODE, column, likely_header, read_table
from coverslip.cohort.values import present
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.files import write_text
from coverslip.features.backdrop import split_folders
from coverslip.features.bag_discovery import find_bags
from coverslip.features.bags import BAG_SUFFIXES
from coverslip.pipeline.commands.new_encoder import draft_encoder
from coverslip.pipeline.commands.outcome_hints import (
    MOST_VALUES,
    as_yaml,
    is_mutation,
    outcome_hints,
)
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Params
from coverslip.slides.discovery import SLIDE_SUFFIXES, of_kind

_SITE = re.compile(
    r"hospital|cent(er|re)|institut|source.site|^site$|data.access.group|병원|病院|施設",
    re.IGNORECASE,
)
_PATTERNS = ("^([^_]+)", "^([^.]+)", "^([^-_ .]+)", "^(.+)[-_ .][^-_ .]+$")
_MOST_COLUMNS = 500
_MOST_SLIDES = 30  # of one patient
_FILLED = 0.9  # a column of ids has few gaps


@dataclass(frozen=True)
class _Link:
    """A way to match files to table rows, and how many files it matches."""

    matched: int
    patient: str
    slide: str | None = None
    pattern: str | None = None


def _matched(cells: pd.Series, ids: pd.Series, key: str, pattern: str | None = None) -> int:
    cells = r_names.respelt(cells, patients_in(ids, pattern))
    rows = pd.DataFrame({"patient": cells, key: cells})[cells != ""].drop_duplicates()
    return int((match_rows(rows, ids, pattern) >= 0).sum())


def _patient_columns(table: pd.DataFrame, path: Path) -> list[str]:
    """Find the columns that are named as patient ids, and that no other id contradicts.

    A wrong guess would put one patient on both sides of a fold, so in doubt the user is asked.
    """
    values = {name: present(table[name]) for name in _varied_columns(table) if names_an_id(name)}
    ids = {name: own for name, own in values.items() if own.notna().mean() > _FILLED}
    named, others = [*filter(names_a_person, ids)], [*ids]
    if not named:  # one person may have several cases, and any column of text may show that
        named = [*filter(names_a_record, ids)]
        others += [name for name in _varied_columns(table) if _is_text(present(table[name]))]
    if sure := [
        name for name in named if not any(_are_people(ids[name], table[o]) for o in others)
    ]:
        return sure
    listed = (f"{name} ({table[name].nunique()} values)" for name in ids or _varied_columns(table))
    raise CoverslipError(
        f"Which column of {path} names the patient? Give it as --patient; a slide's id or a row's"
        f" number will do only if nobody has two. Of its {len(table)} rows: {format_list(listed)}."
    )


def _is_text(cells: pd.Series) -> bool:
    """Tell whether a column is filled with text, rather than numbers or dates."""
    return bool(cells.fillna("").str.contains(r"[^\W\d]").mean() > _FILLED)


def _is_decimal(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(r"-?\d*\.\d+(e-?\d+)?").mean() > _FILLED)


def _are_people(cells: pd.Series, other: pd.Series) -> bool:
    """Tell whether `other` groups a few ids at a time, as patients do and categories do not."""
    joined = joined_by(cells, other)
    return bool(joined) and max(map(len, joined)) <= _MOST_SLIDES


def _varied_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table if table[name].nunique() > min(MOST_VALUES, len(table) // 4)]


def _link(table: pd.DataFrame, ids: pd.Series, patients: list[str]) -> _Link:
    """Find the first of the ways that match the most files, over the columns `patients`."""
    links = []
    for name in patients:
        cells = table[name]
        length = f"^(.{{{int(cells[cells != ''].str.len().median())}}})"
        for pattern in (None, *_PATTERNS, length):
            links.append(_Link(_matched(cells, ids, "patient", pattern), name, None, pattern))
    # Trying each of hundreds of genes would take most of the command's time.
    names = [n for n in _varied_columns(table) if names_an_id(n) or not _is_decimal(table[n])]
    links += [_Link(_matched(table[name], ids, "slide"), patients[0], name) for name in names]
    return max(links, key=lambda link: link.matched)


def _with_files(table: pd.DataFrame, ids: pd.Series, link: _Link) -> pd.DataFrame:
    """Make one row of each patient who has a file or, if nobody has, of everyone."""
    patients = table[link.patient]
    rows = pd.DataFrame({"patient": r_names.respelt(patients, patients_in(ids, link.pattern))})
    rows = rows.assign(slide=r_names.respelt(table[link.slide], ids)) if link.slide else rows
    table = table[have_files(rows, ids, link.pattern)].drop(columns=redcap.own_columns(table))
    recorded = table.mask(table.apply(redcap.is_blank)).assign(**{link.patient: patients})
    return recorded.groupby(link.patient, sort=False).first().copy().reset_index().fillna("")


def _project_path(project: Project, path: Path) -> str:
    path = path.resolve()
    return str(path.relative_to(project.root) if path.is_relative_to(project.root) else path)


def draft(
    project: Project,
    name: str,
    table_path: Path,
    folders: Sequence[Path],
    patient: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> str:
    """Write `pipelines/<name>.yaml`, and return how many files match, in words."""
    Params.parse({"studies": [name]}, "The study's name")
    path, how = project.root / "pipelines" / f"{name}.yaml", (sheet, encoding or UNICODE)
    if path.exists():
        raise CoverslipError(f"pipelines/{name}.yaml is there already. Choose another name.")
    table = read_table(table_path, patient or likely_header(table_path, *how), *how)
    patient = patient and str(column(table, patient, table_path).name)
    table = table.loc[:, ~table.columns.duplicated() & (table.columns != "")]
    kept = [n for k, n in enumerate(table) if k < _MOST_COLUMNS or n == patient or is_mutation(n)]
    table = table[kept].astype(object)
    folders, backdrops = split_folders([*folders])
    files = find_bags(folders, None, SLIDE_SUFFIXES)
    slides = [file for file in files if not of_kind([file.path], BAG_SUFFIXES)]
    if slides and len(folders) > 1:
        raise CoverslipError("A study has one folder of slides. Give the one that holds them all.")
    given = [_project_path(project, folder) for folder in folders]
    ids = pd.Series([file.id for file in slides or files], dtype=object)
    link = _link(table, ids, [patient] if patient else _patient_columns(table, table_path))
    listed, table = table[link.patient].replace("", None).nunique(), _with_files(table, ids, link)
    patients = len(table)
    matched = patients if link.matched else 0
    found = f"{link.matched} of {len(ids)} files match {matched} of the table's {listed} patients."
    sites = [n for n in table if _SITE.search(n) and 2 <= table[n].nunique() <= patients / 2]
    cohort = {
        "table": _project_path(project, table_path),
        "sheet": sheet,
        "encoding": encoding,
        "patient": link.patient,
        "slide": link.slide,
        "patient_from_slide": link.pattern,
        "site": next(iter(sites), None),
        "slides" if slides else "features": given if len(given) > 1 else given[0],
    } | ({"slides": _project_path(project, backdrops)} if backdrops else {})
    lines = [
        f"# A draft: check each line, then run `coverslip check {name}`.\n# {found}",
        "method: slide-label\ncohort:",
        *(f"  {key}: {as_yaml(value)}" for key, value in cohort.items() if value),
        *(f"  # site: {as_yaml(other)}" for other in sites[1:]),
        *(
            ["  # mpp: ???  # microns per pixel, for slides whose header has none"]
            if slides
            else []
        ),
        "  # clinical: []  # columns for the clinical baseline\n",
        *(draft_encoder(project) if slides else []),
        *outcome_hints(table.drop(columns=[link.patient, *sites])),
    ]
    write_text(path, "\n".join(lines) + "\n")
    if link.matched:
        return found
    return f"{found} They are named like {format_list([f.id for f in files], 2)}. Set cohort.slide."
