"""Slides to a folder of bags, with no project."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from coverslip.core.files import private_folder
from coverslip.core.spreadsheet import write_csv
from coverslip.core.threads import Executor, in_turn
from coverslip.features.bags import bag_info
from coverslip.features.encoder import Encoder
from coverslip.features.recipe import EncoderSettings
from coverslip.features.store import SlideJob, SlideStore, default_readers, each_slide, start_job
from coverslip.reports.masks import write_contact_sheet
from coverslip.slides.discovery import find_slides
from coverslip.slides.settings import Tiling
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import survey
from coverslip.slides.tissue_outlines import with_outlines, write_outlines


def embed(
    slides: Iterable[Path | str] | Path | str,
    out: Path | str,
    encoder: EncoderSettings | None = None,
    tiling: Tiling | None = None,
    slide_mpp: float | Mapping[str, float] | None = None,
    readers: int | None = None,
    executor: Executor = in_turn,
    tissue: Path | str | None = None,
) -> pd.DataFrame:
    """Write `out/<slide id>.h5` for each slide, and return a row for each with its `status`.

    One bad slide does not stop the others. Also writes `slides.csv` and `masks.html`.
    """
    files, out = with_outlines(find_slides(slides, slide_mpp), tissue), Path(out)
    network = Encoder(encoder or EncoderSettings())
    private_folder(out)
    store = SlideStore(out / ".tiles", tiling or Tiling(), readers)

    def work(job: SlideJob) -> SlideJob:
        job, path = start_job(job.file), out / f"{job.file.id}.h5"
        if job.status == "failed":
            return job
        if path.exists() and not _is_ours(path):
            return job.failed(SlideError(f"{path} was not made by Coverslip. Move it away."))
        return store.embed(store.tile(job), network, path)

    jobs = each_slide(work, [SlideJob(file, "") for file in files], "Embedding", executor)
    table = _statuses(jobs)
    write_csv(out / "slides.csv", table)
    write_contact_sheet(out / "masks.html", jobs)
    return table


def _statuses(jobs: list[SlideJob]) -> pd.DataFrame:
    return pd.DataFrame(
        [(job.file.id, job.status, job.tiles, job.message) for job in jobs],
        columns=["slide", "status", "tiles", "message"],
    )


def outline_tissue(
    slides: Iterable[Path], out: Path, slide_mpp: Mapping[str, float] | None = None
) -> pd.DataFrame:
    """Write each slide's tissue to `out/<slide id>.geojson`, unless that file is there."""
    files = find_slides(slides, slide_mpp)
    private_folder(out)

    def work(job: SlideJob) -> SlideJob:
        path = out / f"{job.file.id}.geojson"
        if path.exists():  # it may have been corrected
            return replace(job, message="its file was there already, and is kept")
        try:
            with job.open() as slide:
                _, masks, downsample = survey(slide, readers=default_readers())
                write_outlines(slide, masks.tissue, downsample, path)
        except SlideError as error:
            return job.failed(error)
        return (
            job
            if masks.tissue.any()
            else replace(job, status="no_tissue", message="its file is empty")
        )

    return _statuses(each_slide(work, [SlideJob(file, "") for file in files], "Outlining"))


def _is_ours(path: Path) -> bool:
    try:
        return bag_info(path).key is not None
    except SlideError:
        return False
