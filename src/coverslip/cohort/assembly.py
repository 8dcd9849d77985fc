"""Joining a table's patients to their files, or making a cohort of labelled tiles."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import PurePosixPath
from unicodedata import normalize

import pandas as pd

from coverslip.cohort.cohort import Cohort
from coverslip.cohort.expectations import Finding
from coverslip.cohort.labels import canonical
from coverslip.cohort.settings import CohortSettings
from coverslip.core.errors import format_list

NO_SLIDES = pd.DataFrame(columns=["slide", "patient", "digest"])
_NO_IDS = "The files have no patient ids: each counts as a patient."


def patient_in(name: str, pattern: str) -> str | None:
    """Return the patient id that `pattern` captures in a file's name."""
    match = re.search(pattern, normalize("NFC", name))
    return match[1] if match else None


def patients_in(ids: Iterable[str], pattern: str | None) -> list[str]:
    """List the patient ids in files' names: what `pattern` captures, or else the whole names."""
    return [*filter(None, (patient_in(name, pattern) if pattern else name for name in ids))]


def id_key(name: str) -> str:
    """Normalise an id for comparison.

    macOS spells a file's accents and Hangul with more code points than a spreadsheet does.
    """
    return normalize("NFC", name).casefold()


def _keys(names: pd.Series) -> pd.Series:
    return names.map(id_key)


def listed_id(listed: str) -> str:
    """Strip the folder and the extension from a slide's name in a table."""
    return re.sub(r"(?i)\.[a-z][a-z0-9]{1,6}$", "", re.split(r"[/\\]", listed)[-1])


def _listed_key(listed: str, known: Container[str]) -> str:
    """Normalise a listed slide's name. What looks like an extension may be part of the id."""
    name, stem = re.split(r"[/\\]", id_key(listed))[-1], id_key(listed_id(listed))
    spellings = (name, stem, f"{name}.ome", stem.removesuffix(".ome"))
    return next((key for key in spellings if key in known), stem)


def match_rows(rows: pd.DataFrame, ids: pd.Series, pattern: str | None) -> pd.Series:
    """Find each slide's row position in the table: missing if none, -1 if under two patients."""
    keys = _keys(ids)
    if "slide" in rows:
        positions, known = dict[str, list[int]](), set(keys)
        for position, listed in enumerate(rows["slide"].fillna("")):
            positions.setdefault(_listed_key(listed, known), []).append(position)
        owners = {key: rows["patient"].iloc[found].nunique() for key, found in positions.items()}
        return keys.map(
            {key: found[0] if owners[key] == 1 else -1 for key, found in positions.items()}
        )
    if pattern:
        keys = _keys(ids.map(lambda name: patient_in(name, pattern) or ""))
    return keys.map({name: i for i, name in enumerate(_keys(rows["patient"]))})


def absent_slides(rows: pd.DataFrame, ids: Iterable[str]) -> dict[str, list[str]]:
    """List, by patient, the slides that the table names and that are not among `ids`."""
    known, absent = set(map(id_key, ids)), dict[str, list[str]]()
    listed = rows.reindex(columns=["patient", "slide"]).dropna().drop_duplicates()
    for patient, slide in listed.to_numpy():
        if slide and _listed_key(slide, known) not in known:
            absent.setdefault(patient, []).append(slide)
    return absent


def have_files(rows: pd.DataFrame, ids: pd.Series, pattern: str | None) -> pd.Series:
    """Mark the rows whose patient has one of the files `ids`; all rows, if none has."""
    patients = rows["patient"].fillna("")
    positions = match_rows(rows.assign(patient=patients), ids, pattern)
    owners = _keys(patients.iloc[positions[positions >= 0].astype(int)])
    return _keys(patients).isin(owners) | owners.empty


def from_rows(rows: pd.DataFrame) -> Cohort:
    """Build a cohort from parsed rows, without the patients whom the study excludes."""
    units = rows.drop(columns=["slide", "mpp"], errors="ignore").groupby("patient").first()
    reasons = units.pop("excluded").dropna().to_dict()
    return Cohort(units.reset_index(), NO_SLIDES).without_patients(reasons)


def rows_of_files(ids: pd.Series, settings: CohortSettings) -> tuple[pd.DataFrame, Finding]:
    """Build table rows from file names, for a cohort that has no table."""
    pattern = settings.patient_from_slide
    patients = ids.map(lambda name: patient_in(name, pattern)) if pattern else ids
    nameless = ids[patients.isna()]
    problem = f"cohort.patient_from_slide does not match {format_list(nameless)}."
    rows = pd.DataFrame({"patient": patients, "slide": ids, "excluded": None})
    return rows, Finding("Every file has a patient", [problem] if len(nameless) else [])


def with_outcomes(
    cohort: Cohort, required: Sequence[str], train_only: pd.Series | None = None
) -> Cohort:
    """Leave out the units that lack a `required` column, unless they are marked `train_only`."""
    units = cohort.units
    lacking = units.filter(required).isna().any(axis=1)
    lacking &= train_only is None or ~train_only
    if "slide" in units:
        reason = ("no outcome recorded", "no outcome recorded")
        return cohort.without_slides(dict.fromkeys(units["slide"][lacking], reason))
    cohort = cohort.without_patients(
        dict.fromkeys(units["patient"][lacking], "no outcome recorded")
    )
    if "event" in required:
        return replace(cohort, units=cohort.units.astype({"event": bool}))
    return cohort


def join(
    rows: pd.DataFrame, files: pd.DataFrame, settings: CohortSettings, per_slide: bool = False
) -> tuple[Cohort, list[Finding]]:
    """Join parsed rows to files with `slide` and `digest`, as a cohort of patients or slides."""
    rows = rows[rows["patient"].notna()].reset_index(drop=True)
    positions = match_rows(rows, files["slide"], settings.patient_from_slide)
    matched = positions >= 0
    found = rows.iloc[positions[matched].astype(int)]
    slides = files[matched].assign(
        patient=found["patient"].to_numpy(),
        mpp=found["mpp"].to_numpy() if "mpp" in found else float("nan"),
    )
    unmatched = []
    if not matched.any():
        unmatched.append(
            f"No file matches the table: files are named like {format_list(files['slide'], 2)},"
            f" and the table has {format_list(rows['slide' if 'slide' in rows else 'patient'], 2)}."
            " Set cohort.slide to a column of file names, or cohort.patient_from_slide."
        )
    unmatched += [
        f"slide '{slide}' is listed under two patients. Keep one."
        for slide in files["slide"][positions < 0]
    ]
    copies = [
        f"{' and '.join(same['slide'])} have the same content, under patients"
        f" {' and '.join(same['patient'])}. Remove the wrong one."
        for _, same in slides[slides.duplicated("digest", keep=False)].groupby("digest")
        if same["patient"].nunique() > 1
    ]
    repeated = slides.duplicated(["digest", "patient"])
    unused = dict.fromkeys(files["slide"][~matched], "not in the table")
    unused |= dict.fromkeys(slides["slide"][repeated], "a copy of another of the patient's slides")

    cohort, slides = from_rows(rows), slides[~repeated]
    slideless = cohort.units["patient"][~cohort.units["patient"].isin(slides["patient"])]
    if per_slide:
        own = found[~repeated.to_numpy()].drop(columns=["mpp", "excluded"], errors="ignore")
        own = own.assign(slide=slides["slide"].to_numpy(), digest=slides["digest"].to_numpy())
        cohort = replace(cohort, units=own.sort_values(["patient", "slide"]))
    cohort = replace(
        cohort, slides=slides, unused=unused, notes=[_NO_IDS] if settings.group_by else []
    )
    cohort = cohort.without_patients(dict.fromkeys(slideless, "no slide") | cohort.left_out)
    if absent := [*chain(*absent_slides(rows, files["slide"]).values())]:
        cohort = replace(cohort, unused=cohort.unused | dict.fromkeys(absent, "listed but absent"))
        cohort = cohort.with_notes(f"Slides in the table that have no file: {len(absent)}.")
    return cohort, [
        Finding("Files match the table", unmatched),
        Finding("No slide is under two patients", copies),
    ]


def from_tiles(
    files: pd.DataFrame,
    settings: CohortSettings,
    meanings: Mapping[str, str],
    exclude: Sequence[str],
) -> tuple[Cohort, list[Finding]]:
    """Build a cohort of tiles from files with `path` (class folder first), `digest` and `test`."""
    paths = files["path"].map(PurePosixPath)
    folders = paths.map(lambda path: path.parts[0] if len(path.parts) > 1 else ".")
    names = files["test"].map({True: "test/", False: ""}) + files["path"]
    pattern = settings.patient_from_slide
    units = files.assign(
        tile=names,
        patient=paths.map(lambda path: patient_in(path.stem, pattern)) if pattern else names,
        label=folders.map(canonical).map(
            {canonical(value): name for value, name in meanings.items()}
        ),
    )
    excluded = folders.map(canonical).isin([canonical(name) for name in exclude])
    undeclared = [
        f"the folder '{name}' is not a declared class. List it in outcome.classes or"
        " outcome.exclude; each tile belongs in its class's folder."
        for name in sorted(set(folders[units["label"].isna() & ~excluded]))
    ]
    nameless = units["tile"][units["patient"].isna() & ~excluded]
    usable = units["label"].notna() & units["patient"].notna()
    # Of identical tiles a test tile is kept, so that its copy cannot be trained on.
    copies = units[usable].sort_values("test", ascending=False, kind="stable").duplicated("digest")
    copies = copies.reindex(units.index, fill_value=False)
    unused = dict.fromkeys(units["tile"][excluded], "its class is excluded")
    unused |= dict.fromkeys(units["tile"][copies], "identical to another tile")
    kept = units[usable & ~copies].reset_index(drop=True)
    both = set(kept["patient"][kept["test"]]) & set(kept["patient"][~kept["test"]])
    lost = sorted(set(units["patient"].dropna()) - set(kept["patient"]))
    notes = [] if pattern else [_NO_IDS]
    left_out = dict.fromkeys(lost, "only excluded or duplicate tiles")
    cohort = Cohort(kept, NO_SLIDES, left_out, unused, notes)
    return cohort, [
        Finding("Every folder is a declared class", undeclared),
        Finding(
            "Every tile has a patient",
            [f"cohort.patient_from_slide does not match {format_list(nameless)}."]
            if len(nameless)
            else [],
        ),
        Finding(
            "Test tiles are from other patients",
            [f"in both tiles and test_tiles: {format_list(sorted(both))}. Move them."]
            if both
            else [],
        ),
    ]
