"""Slides to a folder of bags, with no project."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd

from coverslip.core.hashing import file_digest
from coverslip.core.output_folder import OutputFolder, Receipt
from coverslip.core.spreadsheet import read_cells, updated, write_cells
from coverslip.core.threads import Executor, in_turn
from coverslip.features.bags import bag_info
from coverslip.features.encoder import Encoder
from coverslip.features.recipe import EncoderSettings
from coverslip.features.store import SlideJob, SlideStore, default_readers, each_slide, start_job
from coverslip.reports.masks import write_contact_sheet
from coverslip.slides.discovery import SlideFile, find_slides, name_fault
from coverslip.slides.settings import Tiling
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import survey
from coverslip.slides.tissue_outlines import with_outlines, write_outlines

_TABLES, _STATUSES, _MASKS, _PLANS = "embed", "slides.csv", "masks.html", ".tiles"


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

    One bad slide does not stop the others. Also writes `slides.csv` and `masks.html`, which cover
    the slides of earlier runs into the folder too.
    """
    files, folder = with_outlines(find_slides(slides, slide_mpp), tissue), OutputFolder(Path(out))
    _adopt_tables(folder)
    folder.require_free({_TABLES: [_STATUSES, _MASKS]})
    network = Encoder(encoder or EncoderSettings())
    folder.prepare()
    store = SlideStore(folder.path / _PLANS, tiling or Tiling(), readers)

    def work(job: SlideJob) -> SlideJob:
        job, path = start_job(job.file), folder.path / f"{job.file.id}.h5"
        if job.status == "failed":
            return job
        if os.path.lexists(path):
            _require_own_bag(job, path)
        return store.embed(store.tile(job), network, path)

    jobs = each_slide(work, [SlideJob(file, "") for file in files], "Embedding", executor)
    _write_tables(folder, jobs)
    return _statuses(jobs)


def _require_own_bag(job: SlideJob, path: Path) -> None:
    """A bag may be replaced only from the slide that it was made of, or a new scan in its place."""
    try:
        info = bag_info(path)
    except SlideError:
        info = None
    if info is None or info.recipe is None or path.is_symlink():
        raise SlideError(f"{path} was not made by Coverslip. Move it away.")
    # A bag of version 0.3.0 has only its key, which covers the slide and any stated pixel size.
    sizes = (None, job.file.mpp, job.file.fallback_mpp, info.slide_mpp)
    keys = {
        replace(job, file=replace(job.file, mpp=mpp, fallback_mpp=other, tissue=tissue)).key(
            info.recipe
        )
        for mpp, other, tissue in product(sizes, sizes, (None, job.file.tissue))
    }
    if not set(info.slide) & set(job.hashes) and info.key not in keys:
        raise SlideError(
            f"{path} is the bag of another slide of this name. Rename the slide, or choose another"
            " folder."
        )


def _adopt_tables(folder: OutputFolder) -> None:
    """Version 0.3.0 kept no receipts. Its tables are known by their first lines."""
    if (folder.path / _PLANS).is_dir() and not folder.receipt(_TABLES).files:
        starts = {_STATUSES: b"slide,status,tiles,message\n", _MASKS: b"<title>Tissue masks"}
        files = {
            name: [file_digest(path)]
            for name, start in starts.items()
            if (path := folder.path / name).is_file() and start in path.read_bytes()[:1000]
        }
        folder.keep_receipt(_TABLES, Receipt(files))


def _write_tables(folder: OutputFolder, jobs: list[SlideJob]) -> None:
    """Add to the earlier runs' rows. A slide that failed does not displace one that has a bag."""
    with folder.lock():
        plans, listed = folder.receipt(_TABLES).notes.get("plans", {}), folder.path / _STATUSES
        earlier = read_cells(listed) if listed.exists() else _statuses([])
        bagged = set(earlier["slide"][earlier["status"] != "failed"])
        jobs = [
            job
            for job in jobs
            if job.status != "failed"
            or not (job.file.id in bagged and (folder.path / f"{job.file.id}.h5").exists())
        ]
        plans = plans | {job.file.id: job.plan and job.plan.name for job in jobs}
        table, drawn = updated(listed, _statuses(jobs), "slide"), []
        for slide, status, tiles, message in table.to_numpy():
            slide = slide if slide in plans else slide.removeprefix("'")
            plan = folder.path / _PLANS / str(plans.get(slide))
            job = SlideJob(SlideFile(slide, Path()), "", status, message, int(tiles))
            drawn.append(replace(job, plan=plan) if plan.exists() else job)
        with folder.writing(_TABLES, {"plans": plans}) as scratch:
            write_cells(scratch / _STATUSES, table)
            write_contact_sheet(scratch / _MASKS, drawn)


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
    OutputFolder(out).prepare()

    def work(job: SlideJob) -> SlideJob:
        path = out / f"{job.file.id}.geojson"
        if fault := name_fault(job.file.path.name):
            raise SlideError(fault)
        if os.path.lexists(path):  # it may have been corrected
            return replace(job, message="its file was there already, and is kept")
        with job.open() as slide:
            _, masks, downsample = survey(slide, readers=default_readers())
            write_outlines(slide, masks.tissue, downsample, path)
        return (
            job
            if masks.tissue.any()
            else replace(job, status="no_tissue", message="its file is empty")
        )

    return _statuses(each_slide(work, [SlideJob(file, "") for file in files], "Outlining"))
