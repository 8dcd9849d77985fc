"""One slide, as a method meets it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from coverslip.contract.patch_set import save_patches
from coverslip.features.store import SlideJob, default_readers
from coverslip.slides.reading import TileStream
from coverslip.slides.settings import Tiling
from coverslip.slides.shapes import load_shapes
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import TilePlan


@dataclass(frozen=True)
class SlideInput:
    """A slide with its tile plan, its bag, or both.

    `annotation` is a file of its labels, or of corrections. A method may keep what it found on
    the slide at `memo`, a path that no other model or slide shares.
    """

    job: SlideJob
    tiling: Tiling | None = None
    annotation: Path | None = None
    memo: Path | None = None
    damaged: list[int] = field(default_factory=list, compare=False)  # squares lost in each reading

    @property
    def id(self) -> str:
        return self.job.file.id

    @property
    def bag(self) -> Path | None:
        return self.job.bag

    @cached_property
    def plan(self) -> TilePlan:
        if self.job.plan is None:
            raise SlideError(
                f"{self.id}: this needs the slide's pixels, and there is only its bag."
            )
        return TilePlan.load(self.job.plan)

    @cached_property
    def shapes(self) -> pd.DataFrame | None:
        return load_shapes(self.annotation) if self.annotation else None

    @property
    def tile_px(self) -> int:
        assert self.tiling is not None
        return self.tiling.tile_px

    @property
    def scale(self) -> float:
        """Level-0 pixels to one pixel of a tile."""
        assert self.tiling is not None
        return self.tiling.mpp / self.plan.slide_mpp

    def remembered(self, work: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """What `work` finds, kept at `memo`, so that pooling a patient runs no network again.

        A damaged slide is read each time, so that each result says that it is.
        """
        if self.memo and self.memo.exists():
            return safetensors.numpy.load_file(self.memo)
        found = work()
        if self.memo and not any(self.damaged):
            save_patches(found, self.memo)
        return found

    def noting(
        self, coords: np.ndarray, size0: int, out_px: int, kept: list[int]
    ) -> Iterator[np.ndarray]:
        """Each readable square, coloured as the recipe says. `kept` gains its position in `coords`.

        Reading is fastest with `coords` row by row.
        """
        plan = replace(self.plan, coords=np.rint(coords).astype(np.int64), size0=size0)
        assert self.tiling is not None
        if len(coords):
            with self.job.open() as slide:
                stream = TileStream(slide, plan, self.tiling, out_px, default_readers())
                for index, tile in stream.numbered():
                    kept.append(index)
                    yield tile
                self.damaged.append(stream.damaged)

    def cut(self, coords: np.ndarray, size0: int, out_px: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions in `coords` that could be read, and their pixels."""
        pixels, kept = np.empty((len(coords), out_px, out_px, 3), np.uint8), list[int]()
        for index, tile in enumerate(self.noting(coords, size0, out_px, kept)):
            pixels[index] = tile
        return np.array(kept, int), pixels[: len(kept)]

    def sample(self, most: int) -> dict[str, np.ndarray]:
        """The `pixels` and `coords` of up to `most` of the plan's tiles, the same on every run."""
        coords = self.plan.coords[subsample(len(self.plan.coords), most)]
        kept, pixels = self.cut(coords, self.plan.size0, self.tile_px)
        if not len(kept):
            raise SlideError(f"{self.id}: none of its tiles can be read. Copy or scan it again.")
        return {"pixels": pixels, "coords": coords[kept]}


def subsample(count: int, most: int) -> np.ndarray:
    """Up to `most` of `count` positions, in order. The draw is the same on every run."""
    return np.sort(np.random.default_rng(count).permutation(count)[:most])
