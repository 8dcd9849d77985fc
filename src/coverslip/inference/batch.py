"""Scoring a batch of new slides, bags or patients into a folder."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from coverslip.cohort.assembly import absent_slides, id_key, listed_id, patient_in
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.hashing import files_below
from coverslip.core.progress import log, progress
from coverslip.core.settings import capturing
from coverslip.core.threads import Executor, serial_map
from coverslip.features.bags import BAG_SUFFIXES
from coverslip.features.store import SlideJob, each_slide, start_job
from coverslip.inference.patient_table import PatientTable, read_patient_table
from coverslip.inference.scored_folder import PATIENTS, PREDICTIONS, ScoredFolder
from coverslip.inference.scorer import FAILED, NOT_EVALUABLE, Scorer, overlay_stem
from coverslip.slides.discovery import SLIDE_SUFFIXES, SlideFile, find_slides
from coverslip.slides.labelling import frame_of, read_labels
from coverslip.slides.qupath import exports_in
from coverslip.slides.settings import AnnotationSettings
from coverslip.slides.shapes import save_shapes
from coverslip.slides.slide import open_slide
from coverslip.slides.tissue_outlines import with_outlines
from coverslip.training.saved_model import Model


def _pattern(model: Model, given: str | None) -> str | None:
    try:
        return capturing(given) if given else model.manifest.get("patient_from_slide")
    except ValueError as error:
        raise CoverslipError(f"The pattern '{given}': {error}.") from None


def _corrections(model: Model, folder: Path, files: list[SlideFile], out: Path) -> dict[str, Path]:
    """Check each slide's corrected outlines, and store them as a method reads them."""
    schema, slides = model.method.correctable, {file.id: file for file in files}
    if schema is None:
        raise CoverslipError(f"{model.method.name} takes no corrections. Leave --corrections out.")
    if folder.resolve() == out.resolve():
        raise CoverslipError(f"Scoring would overwrite the corrections in {out}. Move them out.")
    if others := [path.name for path in files_below(folder) if path.suffix.lower() == ".xml"]:
        raise CoverslipError(
            f"Corrections are GeoJSON, and {format_list(others)} is not. Use QuPath's."
        )
    stored = {}
    for name, path in exports_in(folder, slides).items():
        file = slides[name]
        with open_slide(file.path, file.mpp, file.fallback_mpp) as slide:
            shapes = read_labels([path], frame_of(slide), AnnotationSettings(folder=""), schema)
        stored[file.id] = out / ".store" / f"{overlay_stem(file.id)}.corrected.parquet"
        save_shapes(shapes, stored[file.id])
    return stored


def _owners(model: Model, files: list[SlideFile], pattern: str | None) -> dict[str, str]:
    """Each slide's patient, from its name. Ids that differ only in letter case are one."""
    spelt: dict[str, str] = {}
    named = {file.id: patient_in(file.id, pattern) for file in files if pattern}
    owners = {name: spelt.setdefault(id_key(own), own) for name, own in named.items() if own}
    if owners and model.method.needs_every_slide and (strays := named.keys() - owners):
        raise CoverslipError(
            f"The pattern '{pattern}' finds no patient in {format_list(sorted(strays))}, so a"
            f" patient might be scored without a slide. Rename it, or give --patient-from-slide."
        )
    return owners


def _require_apart(out: Path, files: list[SlideFile], tissue: Path | str | None) -> None:
    if any(parent.resolve() == out.resolve() for parent in {file.path.parent for file in files}):
        raise CoverslipError(f"{out} holds the slides. Choose another folder for the results.")
    if tissue and Path(tissue).resolve() == out.resolve():
        raise CoverslipError(f"Scoring would overwrite the outlines in {out}. Move them out.")


def _still_absent(facts: PatientTable, earlier: Iterable[str]) -> dict[str, list[str]]:
    """Each patient's listed slides that no batch has had a file for."""
    listed = [(name, slide) for name, own in facts.absent.items() for slide in own]
    return absent_slides(pd.DataFrame(listed, columns=["patient", "slide"]), earlier)


def _slide_rows(
    scorer: Scorer, jobs: list[SlideJob], owners: Mapping[str, str], with_patient: bool
) -> list[dict[str, Any]]:
    rows = []
    for job in jobs:
        row = (job.result or scorer.score([job])).row
        if row["status"] != FAILED and owners and job.file.id not in owners:
            note = "its name shows no patient, so it is in no patient's score"
            log.warning("%s: %s.", job.file.id, note)
            row = row | {"reason": "; ".join(filter(None, [row["reason"], note]))}
        owner = {"patient": owners.get(job.file.id)} if with_patient else {}
        rows.append({"slide": job.file.id, **owner, **row})
    return rows


def _patient_rows(
    scorer: Scorer,
    jobs: list[SlideJob],
    owners: Mapping[str, str],
    facts: PatientTable,
    earlier: Mapping[str, str],
) -> list[dict[str, Any]]:
    """Those with slides, and then the table's others, unless an `earlier` batch has scored them."""
    slides, done = dict[str, list[SlideJob]](), set(map(id_key, earlier.values()))
    for job in jobs:
        if job.file.id in owners:
            slides.setdefault(owners[job.file.id], []).append(job)
    strays, rows = [job.file.id for job in jobs if job.file.id not in owners], []
    incomplete = _still_absent(facts, earlier)
    for name in progress(dict.fromkeys([*slides, *facts.patients]), "Scoring", unit="patients"):
        own, word = slides.get(name, []), rf"(?i)(?<![^\W_]){re.escape(name)}(?![^\W_])"
        if theirs := [stray for stray in strays if re.search(word, stray)]:
            why = f"{format_list(theirs)} may be theirs, and does not fit the pattern"
            row = {"slides": len(own), "status": FAILED, "reason": why}
        elif own or id_key(name) not in done:
            row = scorer.score_patient(own, facts.of_patient(name), facts.absent.get(name, ()))
        elif name in incomplete:  # their earlier score turns out to have lacked a slide
            row = {
                "slides": 0,
                "status": FAILED,
                "reason": f"no file for {format_list(incomplete[name])}",
            }
        else:
            continue
        rows.append({"patient": name} | row)
    return rows


def _absent_rows(facts: PatientTable, earlier: Mapping[str, str]) -> list[dict[str, Any]]:
    """Where each slide has its own score, a row for each listed slide that has no file."""
    return [
        {"slide": listed_id(slide), "patient": name, "status": NOT_EVALUABLE, "reason": "no file"}
        for name, own in _still_absent(facts, earlier).items()
        for slide in own
    ]


def _method_tables(jobs: list[SlideJob], owners: Mapping[str, str]) -> dict[str, pd.DataFrame]:
    """A method's own tables, over all slides."""
    parts, tables = dict[str, list[pd.DataFrame]](), {}
    for job in jobs:
        for name, own in job.result.tables.items() if job.result else ():
            parts.setdefault(name, []).append(own.assign(slide=job.file.id))
    for name, each in parts.items():
        whole = pd.concat(each)
        if owners:
            whole.insert(0, "patient", whole["slide"].map(owners))
        tables[f"{name}.csv"] = whole
    return tables


def predict(
    model: Model,
    slides: Iterable[Path | str] | Path | str,
    out: Path | str,
    slide_mpp: float | Mapping[str, float] | None = None,
    patient_from_slide: str | None = None,
    allow_unfamiliar: bool = False,
    table: Path | str | None = None,
    corrections: Path | str | None = None,
    executor: Executor = serial_map,
    tissue: Path | str | None = None,
    tile_size: int | None = None,
) -> pd.DataFrame:
    """Score slides or bags, and write `predictions.csv`, heatmaps and GeoJSON into `out`.

    Returns a row for each slide or, given a `table` and no slides, for each of its patients.
    Where the table, `patient_from_slide` or the training study's pattern gives patients,
    `patients.csv` pools each one's slides, and the result's `attrs["patients"]` has
    the same rows. `corrections` is a folder of outlines from QuPath.

    A later batch of the same model adds to the folder's tables; only its own rows are returned.
    """
    out, pattern = Path(out), _pattern(model, patient_from_slide)
    if not slides and not (table and "omics" in model.reads):
        raise CoverslipError("Name some slides or, for a model that reads omics, give --table.")
    files = find_slides(slides, slide_mpp, SLIDE_SUFFIXES + BAG_SUFFIXES) if slides else []
    files = [replace(file, tile_size=tile_size) for file in with_outlines(files, tissue)]
    _require_apart(out, files, tissue)
    facts = read_patient_table(model, Path(table), files, pattern) if table else PatientTable()
    if len(facts.omics) and not allow_unfamiliar:
        model.predictor().out_of_range(pd.DataFrame({"patient": facts.omics.index}), facts.omics)
    owners = facts.owners if table else _owners(model, files, pattern)
    folder = ScoredFolder(out, model, owners)
    earlier = folder.open(files, bool(owners or table), pattern)
    if alone := set(facts.omics.index).difference(owners.values(), earlier.values()):
        folder.claim_patients({name: facts.digest_of(name) for name in sorted(alone)})
    corrected = _corrections(model, Path(corrections), files, out) if corrections else {}
    scorer = Scorer(model, allow_unfamiliar, corrected)

    def work(job: SlideJob) -> SlideJob:
        job = scorer.prepare(start_job(job.file), out / ".store")
        with folder.overlays_of(job) as overlays:
            return replace(job, result=scorer.score([job], overlays, facts.of_slide(job.file.id)))

    jobs = each_slide(work, [SlideJob(file, "") for file in files], "Scoring", executor)
    rows, pooled = _slide_rows(scorer, jobs, owners, bool(pattern or table)), []
    for job, row in zip(jobs, rows, strict=True):
        if row["status"] == FAILED:
            folder.note_failure(job)
    if model.method.unit == "patient":
        pooled = _patient_rows(scorer, jobs, owners, facts, earlier)
    else:
        rows += _absent_rows(facts, earlier)
    scored = scorer.table(rows, "slide") if rows else scorer.table(pooled, "patient")
    tables = {PREDICTIONS: scored} | ({PATIENTS: scorer.table(pooled, "patient")} if pooled else {})
    folder.add_rows(tables | _method_tables(jobs, owners), [file.id for file in files])
    scored.attrs["patients"] = pooled if rows else []
    return scored
