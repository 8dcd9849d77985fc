"""The folder that `predict` writes: one model's results, to which each batch adds its own."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from coverslip.cohort.assembly import id_key, patient_in
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.hashing import file_stamp
from coverslip.core.output_folder import OccupiedError, OutputFolder, Receipt
from coverslip.core.spreadsheet import read_cells, updated, write_cells
from coverslip.core.threads import Executor
from coverslip.features.store import SlideJob, start_job
from coverslip.inference.batch import SlideBatch
from coverslip.inference.overlay_files import overlay_stem
from coverslip.inference.predictions import Predictions
from coverslip.inference.scoring import FAILED
from coverslip.slides.discovery import SlideFile
from coverslip.slides.source import SlideError
from coverslip.training.saved_model import SavedModel

PREDICTIONS, PATIENTS = "predictions.csv", "patients.csv"
_TABLES, _TABLE_ONLY = "predict", "patients without slides"


def _source(slide_id: str) -> str:
    return f"slide {id_key(slide_id)}"


def _stamp(file: SlideFile) -> list[int]:
    return file_stamp(file.path) if file.path.exists() else []


class ScoredFolder:
    """One batch's view of the folder. `owners` gives the patient of each of its slides."""

    def __init__(self, path: Path, model: SavedModel, owners: Mapping[str, str]) -> None:
        self._folder, self._owners = OutputFolder(path), owners
        self._model = {"hash": model.hash, "name": model.name or model.hash[:12]}
        self._pools = model.unit == "patient"
        self._replaced: list[str] = []  # the patients whom this batch's slides had before

    def _slides(self) -> dict[str, Mapping[str, Any]]:
        notes = (receipt.notes for receipt in self._folder.receipts())
        return {id_key(own["slide"]): own for own in notes if "slide" in own}

    def open(
        self, files: Sequence[SlideFile], has_patients: bool, pattern: str | None
    ) -> dict[str, str]:
        """Refuse a batch that would cost an earlier result or a file of the user's.

        Returns the earlier batches' other slides, each with its patient.
        """
        path, earlier = self._folder.path, self._slides()
        if (path / "metrics.json").exists():
            raise CoverslipError(
                f"{path} holds an evaluation's predictions. Choose another folder."
            )
        self._require_same_model()
        names = [PREDICTIONS, *self._folder.receipt(_TABLES).files]
        wanted = {_source(file.id): [f"{overlay_stem(file.id)}.geojson"] for file in files}
        if has_patients and self._pools:
            names.append(PATIENTS)
        self._folder.require_free({_TABLES: sorted(set(names))} | wanted)
        self._require_same_rows("slide" if files else "patient")
        self._require_same_slides(files, earlier)
        batch = {id_key(file.id) for file in files}
        others = {key: own for key, own in earlier.items() if key not in batch}
        self._replaced = [earlier[key]["patient"] or "" for key in batch & earlier.keys()]
        self._require_same_patients(files, earlier)
        self._require_whole_patients(others, pattern)
        self._folder.prepare()
        with self._folder.lock():  # of two models that start at once, one goes on
            self._require_same_model()
            tables = self._folder.receipt(_TABLES)
            self._folder.keep_receipt(_TABLES, replace(tables, notes={"model": self._model}))
        return {own["slide"]: own["patient"] or "" for own in others.values()}

    def _require_same_model(self) -> None:
        for receipt in self._folder.receipts():
            if (other := receipt.notes.get("model")) and other["hash"] != self._model["hash"]:
                raise CoverslipError(
                    f"{self._folder.path} holds the results of {other['name']}, and this model is"
                    f" {self._model['name']}. Choose another folder."
                )

    def _require_same_rows(self, unit: str) -> None:
        path = self._folder.path / PREDICTIONS
        if path.exists() and (other := read_cells(path).columns[0]) != unit:
            raise CoverslipError(
                f"{path} has a row for each {other}, and this batch has one for each {unit}."
                " Choose another folder."
            )

    def _require_same_slides(
        self, files: Sequence[SlideFile], earlier: Mapping[str, Mapping[str, Any]]
    ) -> None:
        if namesakes := [
            file.id
            for file in files
            if (own := earlier.get(id_key(file.id))) and own["model"]
            if own["stamp"] != _stamp(file) and own["content"] != start_job(file).digest
        ]:
            raise CoverslipError(
                f"{self._folder.path} holds the results of other files named"
                f" {format_list(namesakes)}. Choose another folder, or rename the new ones."
            )

    def _require_same_patients(
        self, files: Sequence[SlideFile], earlier: Mapping[str, Mapping[str, Any]]
    ) -> None:
        if orphans := [
            file.id
            for file in files
            if self._pools and file.id not in self._owners
            if earlier.get(id_key(file.id), {}).get("patient")
        ]:
            raise CoverslipError(
                f"{self._folder.path} holds the patients' results from {format_list(orphans)},"
                f" and this"
                " batch names no patient for them. Give --table or the pattern again, or choose"
                " another folder."
            )

    def _require_whole_patients(
        self, others: Mapping[str, Mapping[str, Any]], pattern: str | None
    ) -> None:
        touched = {id_key(name) for name in (*self._owners.values(), *self._replaced) if name}
        apart = {
            own["slide"]: patient
            for own in others.values()
            if (patient := own["patient"] or (pattern and patient_in(own["slide"], pattern)))
            if id_key(patient) in touched
        }
        if apart and self._pools:
            raise CoverslipError(
                f"{self._folder.path} holds other slides of"
                f" {format_list(sorted({*apart.values()}))}:"
                f" {format_list(sorted(apart))}. A patient is scored on all of their slides at"
                f" once, so name those too, or choose another folder."
            )

    def claim_patients(self, inputs: Mapping[str, str]) -> None:
        """For patients who are scored from a table alone: `inputs` has a hash of each one's values.
        Two tables may use the same ids for different people."""
        with self._folder.lock():
            known = self._folder.receipt(_TABLE_ONLY).notes.get("inputs", {})
            if others := [
                name for name, own in inputs.items() if known.get(id_key(name), own) != own
            ]:
                raise CoverslipError(
                    f"{self._folder.path} holds results from other values for"
                    f" {format_list(others)}. Choose another folder."
                )
            known |= {id_key(name): own for name, own in inputs.items()}
            self._folder.keep_receipt(_TABLE_ONLY, Receipt(notes={"inputs": known}))

    @contextmanager
    def overlays_of(self, job: SlideJob) -> Iterator[Path]:
        """A folder for a slide's overlays, which then replace its earlier ones."""
        notes = {
            "slide": job.file.id,
            "patient": self._owners.get(job.file.id),
            "content": job.digest,
            "stamp": _stamp(job.file),
            "model": None if job.status == FAILED else self._model,
        }
        try:
            with self._folder.writing(_source(job.file.id), notes) as scratch:
                yield scratch
        except OccupiedError as error:
            raise SlideError(" ".join(str(error).split())) from None

    def note_failure(self, job: SlideJob) -> None:
        """Clear a failed slide's earlier overlays, and let a repaired file take its place."""
        with self.overlays_of(replace(job, status=FAILED)):
            pass

    def add_rows(self, tables: Mapping[str, pd.DataFrame], slide_ids: Sequence[str]) -> None:
        """Add this batch's rows to each table, by its file's name. They replace earlier rows of the
        same slides and patients. A table with a column `doubt` is a queue for review."""
        with self._folder.lock():
            cells = {}
            for name in {*self._folder.receipt(_TABLES).files, *tables}:
                path = self._folder.path / name
                if (new := tables.get(name)) is None and not path.exists():
                    continue
                new = read_cells(path)[:0] if new is None else new
                key = "slide" if "slide" in new else "patient"
                gone = slide_ids if key == "slide" else filter(None, self._replaced)
                table = updated(path, new, key, gone)
                if "model_hash" in table:  # another model's rows can only be failures
                    table = table[table["model_hash"] == self._model["hash"]]
                if "doubt" in table:
                    table = table.iloc[(-pd.to_numeric(table["doubt"])).argsort(kind="stable")]
                if len(table) or name in tables:
                    cells[name] = table
            any_result = (cells[PREDICTIONS]["status"] != FAILED).any()
            with self._folder.writing(_TABLES, {"model": self._model} if any_result else {}) as out:
                for name, table in cells.items():
                    write_cells(out / name, table)


def score_into(batch: SlideBatch, out: Path, executor: Executor) -> Predictions:
    """Score a batch, and add its tables and overlays to a folder."""
    files, table = batch.files, batch.table
    if any(parent.resolve() == out.resolve() for parent in {file.path.parent for file in files}):
        raise CoverslipError(f"{out} holds the slides. Choose another folder for the results.")
    folder = ScoredFolder(out, batch.model, table.owners)
    earlier = folder.open(files, bool(table.owners) or batch.has_table, batch.pattern)
    if alone := set(table.omics.index).difference(table.owners.values(), earlier.values()):
        folder.claim_patients({name: table.digest_of(name) for name in sorted(alone)})
    found, slides = batch.score(out / ".store", executor, folder.overlays_of, earlier)
    for slide in slides:
        if slide.result.status == FAILED:
            folder.note_failure(slide.job)
    tables = {f"{name}.csv": own for name, own in found.tables.items()}
    tables[PREDICTIONS] = found.slides if len(found.slides) else found.patients
    if len(found.patients):
        tables[PATIENTS] = found.patients
    folder.add_rows(tables, [file.id for file in files])
    return found
