"""Scoring a batch of new slides, bags or patients into a folder."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from coverslip.cohort.assembly import patient_in
from coverslip.core.errors import CoverslipError, some
from coverslip.core.files import private_folder
from coverslip.core.hashing import files_below
from coverslip.core.progress import progress
from coverslip.core.settings import capturing
from coverslip.core.spreadsheet import write_csv
from coverslip.core.threads import Executor, in_turn
from coverslip.features.bags import BAG_SUFFIXES
from coverslip.features.store import SlideJob, each_slide, start_job
from coverslip.methods.facts import Facts, read_facts
from coverslip.methods.model import Model
from coverslip.methods.scoring import FAILED, Scorer
from coverslip.slides.discovery import SLIDE_SUFFIXES, SlideFile, find_slides
from coverslip.slides.labelling import frame_of, read_labels
from coverslip.slides.qupath import exports_in
from coverslip.slides.settings import AnnotationSettings
from coverslip.slides.shapes import save_shapes
from coverslip.slides.slide import open_slide
from coverslip.slides.tissue_outlines import with_outlines


def _pattern(model: Model, given: str | None) -> str | None:
    try:
        return capturing(given) if given else model.manifest.get("patient_from_slide")
    except ValueError as error:
        raise CoverslipError(f"The pattern '{given}': {error}.") from None


def _corrections(model: Model, folder: Path, files: list[SlideFile], out: Path) -> dict[str, Path]:
    """Check each slide's corrected outlines, and store them as a method reads them."""
    vocabulary, slides = model.method.correctable, {file.id: file for file in files}
    if vocabulary is None:
        raise CoverslipError(f"{model.method.name} takes no corrections. Leave --corrections out.")
    if folder.resolve() == out.resolve():
        raise CoverslipError(f"Scoring would overwrite the corrections in {out}. Move them out.")
    if others := [path.name for path in files_below(folder) if path.suffix.lower() == ".xml"]:
        raise CoverslipError(f"Corrections are GeoJSON, and {some(others)} is not. Use QuPath's.")
    stored = {}
    for name, path in exports_in(folder, slides).items():
        file = slides[name]
        with open_slide(file.path, file.mpp, file.fallback_mpp) as slide:
            shapes = read_labels([path], frame_of(slide), AnnotationSettings(folder=""), vocabulary)
        stored[file.id] = out / ".store" / f"{file.id}.corrected.parquet"
        save_shapes(shapes, stored[file.id])
    return stored


def _patient_rows(
    scorer: Scorer, patients: Mapping[str, list[SlideJob]], facts: Facts
) -> list[dict[str, Any]]:
    rows = []
    tabled = facts.patients if "omics" in scorer.model.reads else {}
    incomplete = facts.absent if scorer.model.method.needs_every_slide else {}
    for patient in progress(
        dict.fromkeys([*patients, *tabled, *incomplete]), "Scoring", unit="patients"
    ):
        jobs = patients.get(patient, [])
        if patient in incomplete:
            row = {"status": FAILED, "reason": f"no file for {some(facts.absent[patient])}"}
        elif len(jobs) == 1 and jobs[0].result:
            row = jobs[0].result.row
        else:
            row = scorer.score(jobs, facts=facts.of_patient(patient)).row
        rows.append({"patient": patient, "slides": len(jobs), **row})
    return rows


def _owners(model: Model, files: list[SlideFile], pattern: str | None) -> dict[str, str]:
    """Each slide's patient, from its name. Ids that differ only in letter case are one."""
    spelt: dict[str, str] = {}
    named = {file.id: patient_in(file.id, pattern) for file in files if pattern}
    owners = {name: spelt.setdefault(own.casefold(), own) for name, own in named.items() if own}
    if owners and model.method.needs_every_slide and (strays := named.keys() - owners):
        raise CoverslipError(
            f"The pattern '{pattern}' finds no patient in {some(sorted(strays))}, so a patient"
            " might be scored without a slide. Rename it, or give --patient-from-slide."
        )
    return owners


def _write_tables(
    out: Path, tables: Mapping[str, list[pd.DataFrame]], owners: Mapping[str, str]
) -> None:
    """A method's own tables, over all slides. One with a column `doubt` is a queue for review."""
    for name, parts in tables.items():
        whole = pd.concat(parts)
        if owners:
            whole.insert(0, "patient", whole["slide"].map(owners))
        if "doubt" in whole:
            whole = whole.sort_values("doubt", ascending=False, kind="stable")
        write_csv(out / f"{name}.csv", whole)


def _require_free(out: Path, files: list[SlideFile], tissue: Path | str | None) -> None:
    if any(file.path.parent == out.absolute() for file in files):
        raise CoverslipError(f"{out} holds the slides. Choose another folder for the results.")
    if tissue and Path(tissue).resolve() == out.resolve():
        raise CoverslipError(f"Scoring would overwrite the outlines in {out}. Move them out.")
    if (out / "metrics.json").exists():
        raise CoverslipError(f"{out} holds an evaluation's predictions. Choose another folder.")


def predict(
    model: Model,
    slides: Iterable[Path | str] | Path | str,
    out: Path | str,
    slide_mpp: float | Mapping[str, float] | None = None,
    patient_from_slide: str | None = None,
    allow_unfamiliar: bool = False,
    table: Path | str | None = None,
    corrections: Path | str | None = None,
    executor: Executor = in_turn,
    tissue: Path | str | None = None,
    tile_size: int | None = None,
) -> pd.DataFrame:
    """Score slides or bags, and write `predictions.csv`, heatmaps and GeoJSON into `out`.

    Returns a row for each slide or, given a `table` and no slides, for each of its patients.
    Where the table, `patient_from_slide` or the training study's pattern gives patients,
    `patients.csv` pools each one's slides, and the result's `attrs["patients"]` has
    the same rows. `corrections` is a folder of outlines from QuPath.
    """
    out, pattern = Path(out), _pattern(model, patient_from_slide)
    if not slides and not (table and "omics" in model.reads):
        raise CoverslipError("Name some slides or, for a model that reads omics, give --table.")
    files = find_slides(slides, slide_mpp, SLIDE_SUFFIXES + BAG_SUFFIXES) if slides else []
    files = [replace(file, tile_size=tile_size) for file in with_outlines(files, tissue)]
    _require_free(out, files, tissue)
    facts = read_facts(model, Path(table), [f.id for f in files], pattern) if table else Facts()
    owners = facts.owners or _owners(model, files, pattern)
    private_folder(out)
    corrected = _corrections(model, Path(corrections), files, out) if corrections else {}
    scorer, patients = Scorer(model, allow_unfamiliar, corrected), dict[str, list[SlideJob]]()

    def work(job: SlideJob) -> SlideJob:
        job = scorer.prepare(start_job(job.file), out / ".store")
        return replace(job, result=scorer.score([job], out, facts.of_slide(job.file.id)))

    rows, tables = [], dict[str, list[pd.DataFrame]]()
    for job in each_slide(work, [SlideJob(file, "") for file in files], "Scoring", executor):
        scored = job.result or scorer.score([job])
        owner = {"patient": owners.get(job.file.id)} if pattern or table else {}
        rows.append({"slide": job.file.id, **owner, **scored.row})
        for name, found in scored.tables.items():
            tables.setdefault(name, []).append(found)
        if job.file.id in owners:
            patients.setdefault(owners[job.file.id], []).append(job)
    pooled = _patient_rows(scorer, patients, facts) if model.method.unit == "patient" else []
    result = scorer.table(rows, "slide") if rows else scorer.table(pooled, "patient")
    if pooled and model.method.needs_every_slide:  # one of several slides has no stage
        result = result.drop(columns=["predicted", "risk_group", "flag"], errors="ignore")
    write_csv(out / "predictions.csv", result)
    (out / "patients.csv").unlink(missing_ok=True)
    if pooled:
        write_csv(out / "patients.csv", scorer.table(pooled, "patient"))
    _write_tables(out, tables, owners)
    result.attrs["patients"] = pooled if rows else []
    return result
