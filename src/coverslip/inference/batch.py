"""Scoring a batch of new slides, bags or patients."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.assembly import absent_slides, id_key, listed_id, patient_in
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.files import user_path
from coverslip.core.hashing import files_below
from coverslip.core.progress import log, progress
from coverslip.core.settings import capturing
from coverslip.core.threads import Executor, serial_map
from coverslip.features.backdrop import with_backdrops
from coverslip.features.bag_discovery import find_bags
from coverslip.features.store import SlideJob, each_slide, start_job
from coverslip.inference.patient_table import PatientTable, read_patient_table
from coverslip.inference.predictions import Predictions
from coverslip.inference.scorer import ScoredSlide, Scorer, results_table
from coverslip.inference.scoring import FAILED, NOT_EVALUABLE, Result
from coverslip.slides.annotation_files import XML_SUFFIXES
from coverslip.slides.discovery import SLIDE_SUFFIXES, SlideFile
from coverslip.slides.labelling import frame_of, read_labels
from coverslip.slides.qupath import exports_in
from coverslip.slides.settings import AnnotationSettings
from coverslip.slides.slide import open_slide
from coverslip.slides.tissue_outlines import with_outlines
from coverslip.training.saved_model import SavedModel

SlidePaths = Iterable[Path | str] | Path | str


def _pattern(model: SavedModel, given: str | None) -> str | None:
    try:
        return capturing(given) if given else model.manifest.patient_from_slide
    except ValueError as error:
        raise CoverslipError(f"The pattern '{given}': {error}.") from None


def _owners(model: SavedModel, files: list[SlideFile], pattern: str | None) -> dict[str, str]:
    """Find each slide's patient in its name. Ids that differ only in letter case are one."""
    spelt: dict[str, str] = {}
    named = {file.id: patient_in(file.id, pattern) for file in files if pattern}
    owners = {name: spelt.setdefault(id_key(own), own) for name, own in named.items() if own}
    if owners and model.outcome.sums_over_slides and (strays := named.keys() - owners):
        raise CoverslipError(
            f"The pattern '{pattern}' finds no patient in {format_list(sorted(strays))}, so a"
            f" patient might be scored without a slide. Rename it, or give --patient-from-slide."
        )
    return owners


def _corrections(
    model: SavedModel, folder: Path, files: list[SlideFile]
) -> dict[str, pd.DataFrame]:
    """Read and check each slide's corrected outlines."""
    schema, slides, found = model.setup.corrections, {file.id: file for file in files}, {}
    if schema is None:
        raise CoverslipError(f"{model.method.name} takes no corrections. Leave --corrections out.")
    if others := [path.name for path in files_below(folder) if path.suffix.lower() in XML_SUFFIXES]:
        raise CoverslipError(
            f"Corrections are GeoJSON, and {format_list(others)} is not. Use QuPath's."
        )
    for name, path in exports_in(folder, slides).items():
        with open_slide(slides[name].path, slides[name].mpp, slides[name].fallback_mpp) as slide:
            found[name] = read_labels(
                [path], frame_of(slide), AnnotationSettings(folder=""), schema
            )
    return found


@dataclass(frozen=True)
class SlideBatch:
    """Checked input. `table` has the slides' patients, from a file or else from `pattern`."""

    model: SavedModel
    files: list[SlideFile]
    table: PatientTable
    pattern: str | None
    has_table: bool
    allow_unfamiliar: bool
    corrections: Mapping[str, pd.DataFrame]

    @classmethod
    def read(
        cls,
        model: SavedModel,
        slides: SlidePaths,
        slide_mpp: float | Mapping[str, float] | None,
        patient_from_slide: str | None,
        allow_unfamiliar: bool,
        table: Path | str | None,
        corrections: Path | str | None,
        tissue: Path | str | None,
        tile_size: int | None,
        slide_folder: Path | str | None = None,
    ) -> SlideBatch:
        """Find and check what `Model.predict` is given, before any heavy work."""
        pattern = _pattern(model, patient_from_slide)
        if isinstance(slides, pd.DataFrame):
            raise CoverslipError("Give the slides' paths first, and a table as `table=`.")
        slides = [slides] if isinstance(slides, str | Path) else [] if slides is None else [*slides]
        if not slides and not (table and "omics" in model.reads):
            raise CoverslipError("Name some slides or, for a model that reads omics, give a table.")
        files = find_bags(slides, slide_mpp, SLIDE_SUFFIXES) if slides else []
        files = [replace(file, tile_size=tile_size) for file in with_outlines(files, tissue)]
        if slide_folder:
            if not (folder := user_path(slide_folder, "The folder of slides")).is_dir():
                raise CoverslipError(f"{folder} is not a folder. Give the one that has the slides.")
            files = with_backdrops(files, folder)
        if table:
            values = read_patient_table(model, user_path(table, "The table"), files, pattern)
        else:
            values = PatientTable(_owners(model, files, pattern))
            if patient_from_slide and not values.owners:
                log.warning("The pattern '%s' finds no patient in any slide's name.", pattern)
        if len(values.omics) and not allow_unfamiliar:
            model.predictor().covariates.require_scale(values.omics)
        corrected = _corrections(model, user_path(corrections), files) if corrections else {}
        return cls(model, files, values, pattern, bool(table), allow_unfamiliar, corrected)

    def score(
        self,
        store: Path,
        executor: Executor = serial_map,
        overlays_of: Callable[[SlideJob], AbstractContextManager[Path]] | None = None,
        earlier: Mapping[str, str] | None = None,
    ) -> tuple[Predictions, list[ScoredSlide]]:
        """Score each slide, and then each patient.

        Args:
            store: A folder for tile plans, bags and other work.
            executor: Spreads the slides over workers.
            overlays_of: Gives the folder for a slide's overlays. Without it, none is drawn.
            earlier: The patient of each slide that an earlier batch scored.
        """
        model, earlier = self.model, earlier or {}
        scorer = Scorer(model, store, self.allow_unfamiliar, self.corrections)

        def work(job: SlideJob) -> ScoredSlide:
            job = scorer.prepare(start_job(job.file))
            with overlays_of(job) if overlays_of else nullcontext() as out:
                return ScoredSlide(job, scorer.score([job], self.table.of_slide(job.file.id), out))

        slides = [
            own if isinstance(own, ScoredSlide) else ScoredSlide(own, Result(FAILED, [own.message]))
            for own in each_slide(
                work, [SlideJob(file, "") for file in self.files], "Scoring", executor
            )
        ]
        listed = [(name, slide) for name, own in self.table.absent.items() for slide in own]
        absent = absent_slides(pd.DataFrame(listed, columns=["patient", "slide"]), earlier)
        rows, patients = list(map(self._slide_row, slides)), []
        if model.unit == "patient":
            patients = list(self._patient_rows(scorer, slides, absent, earlier))
        else:
            no_file = {"status": NOT_EVALUABLE, "score": np.nan, "reason": "no file"}
            rows += [
                {"slide": listed_id(s), "patient": p, **no_file} for p in absent for s in absent[p]
            ]
        vectors = {own.job.file.id: v for own in slides for v in own.result.prediction.embeddings}
        return Predictions(
            results_table(model, rows, "slide"),
            results_table(model, patients, "patient"),
            pd.DataFrame.from_dict(vectors, "index", "f4").rename_axis("slide"),
            self._method_tables(slides),
        ), slides

    def _slide_row(self, slide: ScoredSlide) -> dict[str, Any]:
        name, result, owners = slide.job.file.id, slide.result, self.table.owners
        if result.status != FAILED and owners and name not in owners:
            note = "its name shows no patient, so it is in no patient's score"
            log.warning("%s: %s.", name, note)
            result = replace(result, reasons=[*result.reasons, note])
        owner = {"patient": owners.get(name)} if self.pattern or self.has_table else {}
        return {"slide": name, **owner, **result.row(whole_patient=False)}

    def _patient_rows(
        self,
        scorer: Scorer,
        slides: list[ScoredSlide],
        absent: Mapping[str, list[str]],
        earlier: Mapping[str, str],
    ) -> Iterator[dict[str, Any]]:
        """Score those with slides, and then the table's others, unless an earlier batch has."""
        theirs, done = dict[str | None, list[ScoredSlide]](), set(map(id_key, earlier.values()))
        for slide in slides:
            theirs.setdefault(self.table.owners.get(slide.job.file.id), []).append(slide)
        strays = [slide.job.file.id for slide in theirs.pop(None, [])]
        names = dict.fromkeys([*self.table.owners.values(), *self.table.patients])
        for name in progress(names, "Scoring", unit="patients"):
            own, word = theirs.get(name, []), rf"(?i)(?<![^\W_]){re.escape(name)}(?![^\W_])"
            if near := [stray for stray in strays if re.search(word, stray)]:
                result = Result(
                    FAILED, [f"{format_list(near)} may be theirs, and does not fit the pattern"]
                )
            elif own or id_key(name) not in done:
                result = scorer.score_patient(
                    own, self.table.of_patient(name), self.table.absent.get(name, ())
                )
            elif name in absent:  # their earlier score turns out to have lacked a slide
                result = Result(FAILED, [f"no file for {format_list(absent[name])}"])
            else:
                continue
            yield {"patient": name, "slides": len(own), **result.row(whole_patient=True)}

    def _method_tables(self, slides: list[ScoredSlide]) -> dict[str, pd.DataFrame]:
        parts = dict[str, list[pd.DataFrame]]()
        for slide in slides:
            for name, own in slide.result.prediction.tables.items():
                parts.setdefault(name, []).append(
                    own.assign(slide=slide.job.file.id, status=slide.result.status)
                )
        tables = {name: pd.concat(each, ignore_index=True) for name, each in parts.items()}
        for table in tables.values() if self.table.owners else ():
            table.insert(0, "patient", table["slide"].map(self.table.owners))
        return tables
