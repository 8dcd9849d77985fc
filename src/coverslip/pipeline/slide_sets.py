"""A study's slides on their way through the store, and the patch sets that are linked from it."""

from pathlib import Path
from typing import Any

import pandas as pd

from coverslip.cohort.cohort import Cohort
from coverslip.core.errors import CoverslipError, bulleted
from coverslip.core.files import atomic, link, write_json
from coverslip.features.recipe import Recipe
from coverslip.features.store import SlideJob
from coverslip.pipeline.inspection import stated
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.slides.discovery import SlideFile

FORMAT = 1


def jobs_of(project: Project, study: Study, slides: pd.DataFrame) -> list[SlideJob]:
    """A job for each row with `slide`, `path`, `digest` and `mpp`."""
    folder, fallback = (
        project.path(study.cohort.slides or study.cohort.features or ""),
        study.cohort.mpp,
    )
    return [
        SlideJob(SlideFile(row.slide, folder / row.path, (), stated(row.mpp), fallback), row.digest)
        for row in slides.itertuples()
    ]


def require_allowed(study: Study, jobs: list[SlideJob], failed_earlier: int = 0) -> None:
    """Stop if more slides failed than the study allows."""
    failures = [job.message for job in jobs if job.status == "failed"]
    if failures and len(failures) + failed_earlier > study.cohort.allow_failed_slides:
        heading = (
            f"{len(failures)} of {len(jobs)} slides failed; the others' work is kept. Mend them,"
            " or set cohort.allow_failed_slides."
        )
        raise CoverslipError(bulleted(heading, failures))


def index_of(jobs: list[SlideJob], kind: str) -> dict[str, dict[str, Any]]:
    """Each slide's outcome, and the name of its `plan` or `bag` file."""
    return {
        job.file.id: {
            "status": job.status,
            "message": job.message,
            "tiles": job.tiles,
            "file": path.name if (path := getattr(job, kind)) else None,
        }
        for job in jobs
    }


def write_set(folder: Path, jobs: list[SlideJob], kind: str, recipe: Recipe) -> None:
    """Link each slide's `plan` or `bag` into a DVC output, with an index."""
    with atomic(folder) as scratch:
        for path in {getattr(job, kind) for job in jobs} - {None}:
            link(path, scratch / path.name)
        index = {"format": FORMAT, "recipe": recipe.plain(), "slides": index_of(jobs, kind)}
        write_json(scratch / "index.json", index)


def without_lost(cohort: Cohort, index: dict[str, dict[str, Any]]) -> Cohort:
    """The cohort less the slides that gave no tiles."""
    reasons = {"no_tissue": "no tissue", "failed": "unreadable slide"}
    return cohort.without_slides(
        {
            slide: (reasons[entry["status"]], f"{reasons[entry['status']]}: {entry['message']}")
            for slide, entry in index.items()
            if entry["status"] != "ok"
        }
    )
