"""Per-slide work, kept under a name made from the slide's content and the recipe."""

from __future__ import annotations

import errno
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from coverslip.core.errors import CoverslipError
from coverslip.core.hashing import digest
from coverslip.core.progress import progress
from coverslip.core.threads import Executor, LostWork, serial_map, usable_cores
from coverslip.features.bags import bag_info, read_features, writing_bag
from coverslip.features.recipe import Recipe
from coverslip.slides.discovery import SlideFile, name_fault, printable
from coverslip.slides.quality.summary import Quality
from coverslip.slides.reading import TileStream
from coverslip.slides.settings import Tiling
from coverslip.slides.slide import Slide, open_slide
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import TilePlan, plan_tiles

if TYPE_CHECKING:
    from coverslip.features.encoder import Encoder

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


@dataclass(frozen=True)
class SlideJob:
    """A slide on its way to features. It ends as `ok`, `no_tissue`, `declined` or `failed`."""

    file: SlideFile
    digest: str
    status: str = "ok"
    message: str = ""
    tiles: int = 0
    plan: Path | None = None
    bag: Path | None = None
    sets: Mapping[str, Path] = field(default_factory=dict)  # the patches that a method cut

    def key(self, recipe: Recipe) -> str:
        content = self.digest + self.file.tissue[1] if self.file.tissue else self.digest
        return recipe.key(content, self.file.mpp, self.file.fallback_mpp)

    @property
    def hashes(self) -> tuple[str, str]:
        """Hashes of the slide's content and of its path, by which a bag knows its slide."""
        return self.digest, digest(str(self.file.path.resolve()))

    def quality(self) -> Quality | None:
        """Read what quality control found. Another tool's bag does not say."""
        if self.plan:
            return TilePlan.load_quality(self.plan)
        return bag_info(self.bag).quality if self.bag else None

    def open_slide(self) -> Slide:
        if not self.file.path.exists():
            raise SlideError(f"{self.file.path} is not here. Mount its folder, or `dvc pull`.")
        return open_slide(self.file.path, self.file.mpp, self.file.fallback_mpp)

    def failed(self, error: SlideError) -> SlideJob:
        return replace(self, status="failed", message=str(error), tiles=0)


def default_readers() -> int:
    """Choose how many threads read. Beyond a few, they only contend for the interpreter."""
    return min(usable_cores(), 8)


class SlideStore:
    """Tile plans and bags in one folder. What is already there is not made again."""

    def __init__(self, folder: Path, tiling: Tiling, readers: int | None = None) -> None:
        self.folder, self.tiling, self._readers = folder, tiling, readers

    @property
    def readers(self) -> int:
        """The number of reader threads, chosen on the machine where the work runs."""
        return self._readers or default_readers()

    def tile(self, job: SlideJob) -> SlideJob:
        """Plan one slide's tiles. A slide that cannot be read comes back as failed."""
        path = self.folder / f"{job.key(Recipe(tiling=self.tiling))}.npz"
        try:
            if not path.exists():
                with job.open_slide() as slide:
                    outlines = job.file.tissue[0] if job.file.tissue else None
                    plan_tiles(slide, self.tiling, self.readers, outlines).save(path)
        except SlideError as error:
            return job.failed(error)
        plan = TilePlan.load(path)
        job = replace(job, plan=path, tiles=len(plan.coords), message=plan.note)
        if plan.quality.declined:
            return replace(job, status="declined", message=plan.quality.why_declined)
        if not job.tiles:
            reason = f"no tile is {self.tiling.min_tissue:.0%} tissue"
            return replace(job, status="no_tissue", message=reason)
        return job

    def embed(self, job: SlideJob, encoder: Encoder, path: Path | None = None) -> SlideJob:
        """Encode a tiled slide into the store, or into `path`, where no tissue is an empty bag."""
        if job.plan is None or (job.status != "ok" and path is None):
            return job
        recipe = Recipe(tiling=self.tiling, encoder=encoder.recipe)
        key = job.key(recipe)
        path = path or self.folder / f"{key}.h5"
        try:
            if not self._has_valid_bag(path, key):
                plan = TilePlan.load(job.plan)
                with (
                    job.open_slide() as slide,
                    writing_bag(path, encoder.width, plan, recipe, key, job.hashes) as bag,
                ):
                    tiles = TileStream(
                        slide, plan, self.tiling, encoder.recipe.read_px, self.readers
                    )
                    bag.write_features(encoder.encode(tiles))
                    bag.write_coords(tiles.grid.coords, tiles.damaged)
            info = bag_info(path)
        except SlideError as error:
            return job.failed(error)
        notes = [job.message, f"{info.damaged} damaged tiles left out" if info.damaged else ""]
        return replace(job, bag=path, tiles=info.tiles, message="; ".join(filter(None, notes)))

    def _has_valid_bag(self, path: Path, key: str) -> bool:
        """Tell whether `path` holds a valid bag with this key."""
        if not path.exists() or (info := bag_info(path)).key != key:
            return False
        # Version 0.3.0 did not check that a bag's values are finite, so each is read once.
        if not info.slide and not (checked := self.folder / f"{key}.finite").exists():
            try:
                read_features(path)
            except SlideError:
                return False
            checked.touch()
        return True


def isolated[T](work: Callable[[SlideJob], T], job: SlideJob) -> T | SlideJob:
    """Do `work`. Whatever goes wrong fails that one slide, unless it would stop the others too."""
    try:
        return work(job)
    except SlideError as error:
        return job.failed(error)
    except Exception as error:
        disk = isinstance(error, OSError) and error.errno in _DISK_ERRORS
        if disk or isinstance(error, CoverslipError):
            raise
        name = printable(job.file.path.name)
        return job.failed(SlideError(f"{name}: unexpected {type(error).__name__}: {error}"))


def _size(job: SlideJob) -> int:
    files = (job.file.path, *job.file.companions)
    return job.tiles or sum(path.stat().st_size for path in files if path.exists())


def each_slide[T](
    work: Callable[[SlideJob], T], jobs: list[SlideJob], what: str, executor: Executor = serial_map
) -> list[T | SlideJob]:
    """Do `work` on each slide, largest first so that none is left running alone at the end.

    A slide on which it fails comes back as a failed job.
    """
    order = sorted(range(len(jobs)), key=lambda index: -_size(jobs[index]))
    done = list[T | SlideJob](jobs)
    results = executor(partial(isolated, work), [jobs[i] for i in order])
    for position, result in progress(results, what, len(jobs), "slides"):
        job = jobs[order[position]]
        if isinstance(result, LostWork):
            result = job.failed(SlideError(f"{job.file.path.name}: {result.why}."))
        done[order[position]] = result
    return done


def start_job(file: SlideFile) -> SlideJob:
    """Hash a slide. One that cannot be read comes back as failed."""
    if fault := name_fault(file.path.name):
        return SlideJob(file, "").failed(SlideError(fault))
    try:
        return SlideJob(file, file.digest())
    except OSError as error:
        return SlideJob(file, "").failed(SlideError(f"{file.path}: {error.strerror}."))
