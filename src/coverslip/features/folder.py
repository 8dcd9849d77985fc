"""Slides to a folder of bags, with no project."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd

from coverslip.core.errors import format_list
from coverslip.core.files import link, user_path
from coverslip.core.hashing import file_digest
from coverslip.core.output_folder import OutputFolder, Receipt
from coverslip.core.spreadsheet import read_cells, updated, write_cells
from coverslip.core.threads import Executor, serial_map
from coverslip.features.bags import BagInfo, bag_info
from coverslip.features.contact_sheet import MOST_PICTURES, write_contact_sheet
from coverslip.features.encoder import Encoder
from coverslip.features.recipe import EncoderSettings, Recipe
from coverslip.features.store import SlideJob, SlideStore, default_readers, each_slide, start_job
from coverslip.slides.discovery import SlideFile, find_slides
from coverslip.slides.quality.classes import ARTEFACTS
from coverslip.slides.quality.survey import survey
from coverslip.slides.settings import Tiling
from coverslip.slides.source import SlideError
from coverslip.slides.tissue_outlines import with_outlines, write_outlines

_TABLES, _STATUSES, _MASKS, _PLANS = "embed", "slides.csv", "masks.html", ".tiles"
_COLUMNS = ["slide", "status", "tiles", "message"]
_REPLACED = ".replaced"  # hidden, so that it is not taken for more bags


def embed(
    slides: Iterable[Path | str] | Path | str,
    out: Path | str,
    encoder: EncoderSettings | None = None,
    tiling: Tiling | None = None,
    slide_mpp: float | Mapping[str, float] | None = None,
    readers: int | None = None,
    executor: Executor = serial_map,
    tissue: Path | str | None = None,
) -> pd.DataFrame:
    """Encode slides' tiles into `out/<slide id>.h5`, as `coverslip embed` does.

    One bad slide does not stop the others. Also writes `slides.csv` and `masks.html`, which cover
    the slides of earlier runs into the folder too.

    Args:
        slides: Files, or folders of them.
        out: The folder for the bags.
        encoder: The network; by default, a truncated ResNet-50.
        tiling: The tiles; by default, 256 pixels at 0.5 µm.
        slide_mpp: Microns per pixel, for slides whose header has none, or by slide id.
        readers: How many threads read a slide.
        executor: Spreads the slides over workers.
        tissue: A folder of `<slide>.geojson` that replace the tissue masks.

    Returns:
        A row for each slide, with its `status`, its number of `tiles`, the share of its tissue
        that quality control left out (`tissue_lost`), and any `flag`.

    Example:
        >>> embed("slides", "features", tiling=Tiling(mpp=1))  # doctest: +SKIP
    """
    files, folder = (
        with_outlines(find_slides(slides, slide_mpp), tissue),
        OutputFolder(user_path(out, "`out`")),
    )
    _adopt_tables(folder)
    folder.require_free({_TABLES: [_STATUSES, _MASKS]})
    network = Encoder(encoder or EncoderSettings())
    folder.prepare()
    store = SlideStore(folder.path / _PLANS, tiling or Tiling(), readers)
    recipe = Recipe(tiling=store.tiling, encoder=network.recipe)

    def work(job: SlideJob) -> SlideJob:
        job, path = start_job(job.file), folder.path / f"{job.file.id}.h5"
        if job.status == "failed":
            return job
        earlier = _earlier_bag(job, path) if os.path.lexists(path) else None
        job = store.tile(job)
        if job.plan and earlier and earlier.key != job.key(recipe):
            link(path, aside := folder.path / _REPLACED / f"{earlier.key}" / path.name)
            note = f"its earlier bag is now in {aside.parent.parent}"
            job = replace(job, message="; ".join(filter(None, [job.message, note])))
        return store.embed(job, network, path)

    jobs = each_slide(work, [SlideJob(file, "") for file in files], "Embedding", executor)
    _write_tables(folder, jobs)
    return _statuses(jobs)


def _earlier_bag(job: SlideJob, path: Path) -> BagInfo:
    """Read the bag to be replaced. Refuse unless it is this slide's, by content or by path."""
    try:
        info = bag_info(path)
    except SlideError:
        info = None
    if info is None or info.recipe is None or path.is_symlink():
        raise SlideError(f"{path} was not made by Coverslip. Move it away.")
    if not (set(info.slide) & set(job.hashes) if info.slide else _keyed_by(job, info)):
        raise SlideError(
            f"{path} is the bag of another slide of this name. Rename the slide, or choose another"
            " folder."
        )
    return info


def _keyed_by(job: SlideJob, info: BagInfo) -> bool:
    """Tell whether a bag of version 0.3.0, which records only its key, is of this slide.

    The key also covers the pixel size and outlines that were given, so each likely one is tried.
    """
    assert info.recipe is not None
    sizes = (None, job.file.mpp, job.file.fallback_mpp, info.slide_mpp)
    files = (
        replace(job.file, mpp=mpp, fallback_mpp=fallback, tissue=tissue)
        for mpp, fallback, tissue in product(sizes, sizes, (None, job.file.tissue))
    )
    return any(replace(job, file=file).key(info.recipe) == info.key for file in files)


def _adopt_tables(folder: OutputFolder) -> None:
    """Write a receipt for the tables of version 0.3.0, which kept none, by their first lines."""
    if (folder.path / _PLANS).is_dir() and not folder.receipt(_TABLES).files:
        starts = {_STATUSES: b"slide,status,tiles,message", _MASKS: b"<title>Tissue masks"}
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
        # Only the latest earlier slides are drawn again, or a job for each slide would cost a lot.
        plans = dict([*plans.items()][-MOST_PICTURES:])
        plans |= {job.file.id: job.plan and job.plan.name for job in jobs}
        table, drawn = updated(listed, _statuses(jobs), "slide"), []
        for slide, status, tiles, message in table[_COLUMNS].to_numpy():
            slide = slide if slide in plans else slide.removeprefix("'")
            plan = folder.path / _PLANS / str(plans.get(slide))
            job = SlideJob(SlideFile(slide, Path()), "", status, message, int(tiles))
            drawn.append(replace(job, plan=plan) if plan.exists() else job)
        with folder.writing(_TABLES, {"plans": plans}) as scratch:
            write_cells(scratch / _STATUSES, table)
            write_contact_sheet(scratch / _MASKS, drawn)


def _statuses(jobs: list[SlideJob]) -> pd.DataFrame:
    table = pd.DataFrame([(j.file.id, j.status, j.tiles, j.message) for j in jobs], None, _COLUMNS)
    found = [job.quality() for job in jobs]
    return table.assign(
        tissue_lost=[own and own.tissue_lost for own in found],
        flag=["; ".join(own.flags if own else ()) for own in found],
    )


def outline_tissue(
    slides: Iterable[Path], out: Path, slide_mpp: Mapping[str, float] | None = None
) -> pd.DataFrame:
    """Write each slide's tissue to `out/<slide id>.geojson`, unless that file is there."""
    files = find_slides(slides, slide_mpp)
    folder = OutputFolder(out)
    folder.prepare()

    def work(job: SlideJob) -> SlideJob:
        if (job := start_job(job.file)).status == "failed":
            return job
        path, source = out / f"{job.file.id}.geojson", f"tissue {job.file.id.casefold()}"
        if os.path.lexists(path):  # it may have been corrected
            if folder.receipt(source).notes.get("content", job.digest) != job.digest:
                raise SlideError(f"{path} outlines another slide of this name. Rename one.")
            return replace(job, message="its file was there already, and is kept")
        with job.open_slide() as slide:
            found = survey(slide, Tiling(), default_readers())
            write_outlines(slide, found.mask, found.downsample, path)
        folder.keep_receipt(source, Receipt(notes={"content": job.digest, "slide": job.file.id}))
        if not found.specimen.any():
            return replace(job, status="no_tissue", message="its file has none")
        covering = [kind.label for kind in ARTEFACTS if kind in found.mask[found.specimen]]
        said = [f"left out: {format_list(covering)}"] if covering else []
        return replace(job, message="; ".join([*said, *found.quality.flags]))

    return _statuses(each_slide(work, [SlideJob(file, "") for file in files], "Outlining"))
