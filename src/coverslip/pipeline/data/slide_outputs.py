"""Making a study's slide jobs, and linking their results from the store into DVC outputs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.cohort import Cohort
from coverslip.contract.dataset import CohortSlide, Dataset
from coverslip.contract.patch_set import PatchSet
from coverslip.core.errors import CoverslipError, bulleted, by_cause
from coverslip.core.files import atomic, link, write_json
from coverslip.features.recipe import Recipe
from coverslip.features.store import SlideJob
from coverslip.pipeline.data.file_checks import stated
from coverslip.pipeline.fingerprints.inventory import list_folder
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.slides.discovery import SlideFile
from coverslip.slides.tissue_outlines import outlines_in

FORMAT = 1
_LEFT_OUT_REASONS = {
    "no_tissue": "no tissue",
    "declined": "poor quality",
    "failed": "unreadable slide",
}


def jobs_of(project: Project, study: Study, slides: pd.DataFrame) -> list[SlideJob]:
    """Make a job for each row with `slide`, `path`, `digest` and `mpp`."""
    paths = {path: project.path(study.cohort.file(path)) for path in slides.get("path", ())}
    given, outlines = (study.cohort.mpp, study.cohort.tile_size), {}
    if study.cohort.tissue:
        listed = list_folder(project, "slides", str(study.cohort.slides))["entries"]
        ids = [*slides["slide"], *(entry["id"] for entry in listed)]
        outlines = outlines_in(project.path(study.cohort.tissue), ids)
    return [
        SlideJob(
            SlideFile(
                row.slide, paths[row.path], (), stated(row.mpp), *given, outlines.get(row.slide)
            ),
            row.digest,
        )
        for row in slides.itertuples()
    ]


def annotations_of(slides: pd.DataFrame, folder: Path) -> dict[str, Path]:
    """Locate each annotated slide's file of shapes."""
    named = slides.reindex(columns=["slide", "annotation"]).dropna()
    return {slide: folder / name for slide, name in named.to_numpy()}


def require_allowed(study: Study, jobs: list[SlideJob], failed_earlier: int = 0) -> None:
    """Stop if more slides failed than the study allows."""
    failures = [job.message for job in jobs if job.status == "failed"]
    if failures and len(failures) + failed_earlier > study.cohort.allow_failed_slides:
        heading = (
            f"{len(failures)} of {len(jobs)} slides failed; the others' work is kept. Fix them,"
            " or set cohort.allow_failed_slides."
        )
        raise CoverslipError(bulleted(heading, by_cause(failures)))


def write_set(folder: Path, jobs: list[SlideJob], kind: str, recipe: Recipe) -> None:
    """Link each slide's `plan`, with its patches, or its `bag` into a DVC output, with an index."""
    entries = {}
    with atomic(folder) as scratch:
        for job in jobs:
            path, sets = getattr(job, kind), job.sets if kind == "plan" else {}
            for each in filter(None, [path, *sets.values()]):
                link(each, scratch / each.name)
            entries[job.file.id] = {
                "status": job.status,
                "message": job.message,
                "tiles": job.tiles,
                "file": path and path.name,
                **({"sets": {name: each.name for name, each in sets.items()}} if sets else {}),
            }
        index = {"format": FORMAT, "recipe": recipe.to_json(), "slides": entries}
        write_json(scratch / "index.json", index)


def restored(job: SlideJob, entries: dict[str, Any], folder: Path, kind: str) -> SlideJob:
    """Restore a job from the index that `write_set` wrote, with its files in `folder`."""
    entry = dict(entries[job.file.id])
    name, sets = entry.pop("file"), {k: folder / v for k, v in entry.pop("sets", {}).items()}
    return replace(job, **entry, **{kind: name and folder / name}, sets=sets or job.sets)


def dataset_of(
    study: Study, cohort: Cohort, jobs: list[SlideJob], recipe: Recipe | None, annotations: Path
) -> tuple[Cohort, Dataset]:
    """Leave out the slides that gave no tiles, and return the cohort and its dataset."""
    lost = {
        job.file.id: (
            _LEFT_OUT_REASONS[job.status],
            f"{_LEFT_OUT_REASONS[job.status]}: {job.message}",
        )
        for job in jobs
        if job.status != "ok"
    }
    declined = {job.file.id: lost.pop(job.file.id) for job in jobs if job.status == "declined"}
    cohort = cohort.without_slides(declined, need_all=study.method.unit == "patient")
    cohort = cohort.without_slides(lost, study.outcome.sums_over_slides)
    by_id = {job.file.id: job for job in jobs}
    shapes, slides = annotations_of(cohort.slides, annotations), []
    for name, patient in cohort.slides[["slide", "patient"]].to_numpy():
        job = by_id[name]
        made = " ".join(path.name for path in (job.bag or job.plan, *job.sets.values()) if path)
        content = job.digest if study.cohort.features else made
        slides.append(CohortSlide(job, patient, content, shapes.get(name)))
    outcome = study.outcome.resolved(cohort.units)
    data = Dataset(cohort.units, slides, outcome, recipe, omics=cohort.omics)
    if study.method.unit == "tile":
        data = _as_tiles(data, data.patch_set(*study.setup.patch_sets))
        tileless = set(cohort.units["patient"]) - set(data.units["patient"])
        cohort = cohort.without_patients(
            dict.fromkeys(sorted(tileless), "no tile fits their outlines")
        )
    return cohort, data


def _as_tiles(data: Dataset, patches: PatchSet) -> Dataset:
    """Make a unit of each patch, from its `coords` and its `label`."""
    names, filled = np.array([slide.job.file.id for slide in data.slides]), np.unique(patches.slide)
    coords = np.concatenate([patches.of_slide("coords", slide) for slide in filled])
    labels = np.concatenate([patches.labels_of_slide("label", slide) for slide in filled])
    by_slide = data.units.drop(columns="label").drop_duplicates("slide").set_index("slide")
    units = by_slide.loc[names[patches.slide]].reset_index()
    places = [f" at {x}, {y}" for x, y in coords.tolist()]
    units = units.assign(
        tile=units["slide"] + places,
        digest=units["digest"] + places,
        label=np.array(data.outcome.classes, object)[labels],
        patch=range(len(units)),
    )
    return replace(data, units=units, patches=patches)
