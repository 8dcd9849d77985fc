"""One slide, as a method reads it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from coverslip.contract.patch_set import Patches, load_arrays
from coverslip.features.backdrop import Backdrop
from coverslip.features.bags import read_features
from coverslip.features.store import SlideJob, default_readers
from coverslip.slides.reading import TileStream
from coverslip.slides.settings import Tiling
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import TilePlan


class TileReading:
    """Reads squares of a slide as it is iterated. `kept` gains each readable one's position."""

    def __init__(self, tiles: Iterator[tuple[int, np.ndarray]]) -> None:
        self._tiles, self.kept = tiles, list[int]()

    def __iter__(self) -> Iterator[np.ndarray]:
        for index, tile in self._tiles:
            self.kept.append(index)
            yield tile


@dataclass(eq=False)
class SlideInput:
    """Reads one slide's pixels and features as the model's recipe says. It holds no labels.

    Attributes:
        job: The slide's files: its tile plan, its bag and any stored patches.
        tiling: How it was cut; None for another tool's bag.
        corrections: Outlines that a reviewer drew in place of the model's.
        cache_path: Where `cached` keeps its work. No other model or slide shares it.
        extract: Cuts a patch set that is not stored.
        read_bag: Gives its features from a cache of bounded size. Without it, they are kept here.
        damaged: Whether some square could not be read so far.
    """

    job: SlideJob
    tiling: Tiling | None = None
    corrections: pd.DataFrame | None = None
    cache_path: Path | None = None
    extract: Callable[[str, SlideInput], Patches] | None = None
    read_bag: Callable[[], np.ndarray] | None = None
    damaged: bool = field(default=False, init=False)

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
    def _backdrop(self) -> Backdrop | SlideError | None:
        if self.job.file.backdrops is None:
            return None
        try:
            backdrop = Backdrop.fit(self.job.file)
            _ = backdrop.thumbnail  # so that an unreadable slide counts as an absent one
        except SlideError as error:
            return error
        return backdrop

    @property
    def backdrop(self) -> Backdrop | None:
        """The slide that was given beside its bag, if the bag fits it."""
        return self._backdrop if isinstance(self._backdrop, Backdrop) else None

    @property
    def backdrop_fault(self) -> str:
        """Why it has no `backdrop`, if slides were given beside the bags."""
        failed = isinstance(self._backdrop, SlideError)
        return f"drawn without tissue ({str(self._backdrop).rstrip('.')})" if failed else ""

    @property
    def thumbnail(self) -> np.ndarray | None:
        """A picture of the scanned area; None if there is only a bag."""
        if self.backdrop:
            return self.backdrop.thumbnail
        return self.plan.thumbnail if self.job.plan else None

    @property
    def tile_px(self) -> int:
        assert self.tiling is not None
        return self.tiling.tile_px

    @property
    def scale(self) -> float:
        """Level-0 pixels to one pixel of a tile."""
        assert self.tiling is not None
        return self.tiling.mpp / self.plan.slide_mpp

    @cached_property
    def _features(self) -> np.ndarray:
        assert self.bag is not None
        return read_features(self.bag)

    def features(self) -> np.ndarray:
        """Read its bag (tiles, width)."""
        return self.read_bag() if self.read_bag else self._features

    def patches(self, name: str) -> Mapping[str, np.ndarray]:
        """Give the arrays of `Method.extract_patches`: stored for a cohort, or else cut now."""
        if name in self.job.sets:
            return load_arrays(self.job.sets[name])
        if self.extract is None:
            raise SlideError(f"{self.id}: it was cut without the {name} that this model reads.")
        return self.extract(name, self).arrays

    def cached(self, work: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """Keep what `work` finds, so that pooling a patient's slides runs no network again.

        A damaged slide is read each time, so that each result says that it is damaged.
        """
        if self.cache_path and self.cache_path.exists():
            return load_arrays(self.cache_path)
        found = work()
        if self.cache_path and not self.damaged:
            Patches(found).save(self.cache_path)
        return found

    def iter_tiles(self, coords: np.ndarray, size0: int, out_px: int) -> TileReading:
        """Stream the squares of `size0` level-0 pixels at `coords`, resized to `out_px`.

        Reading is fastest with `coords` row by row.
        """
        coords = np.rint(coords).astype(np.int64)
        if self.backdrop:
            return TileReading(self.backdrop.tiles(coords, size0, out_px))
        return TileReading(self._numbered(replace(self.plan, coords=coords, size0=size0), out_px))

    def _numbered(self, plan: TilePlan, out_px: int) -> Iterator[tuple[int, np.ndarray]]:
        assert self.tiling is not None
        if len(plan.coords):
            with self.job.open_slide() as slide:
                stream = TileStream(slide, plan, self.tiling, out_px, default_readers())
                yield from stream.numbered()
                self.damaged |= stream.damaged > 0

    def read_tiles(
        self, coords: np.ndarray, size0: int, out_px: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read all of `iter_tiles`. Gives the readable positions in `coords`, and their pixels."""
        pixels = np.empty((len(coords), out_px, out_px, 3), np.uint8)
        reading = self.iter_tiles(coords, size0, out_px)
        for index, tile in enumerate(reading):
            pixels[index] = tile
        return np.array(reading.kept, int), pixels[: len(reading.kept)]

    def sample(self, most: int) -> dict[str, np.ndarray]:
        """Read the `pixels` and `coords` of up to `most` tiles, the same ones on every run."""
        coords = self.plan.coords[subsample(len(self.plan.coords), most)]
        kept, pixels = self.read_tiles(coords, self.plan.size0, self.tile_px)
        if not len(kept):
            raise SlideError(f"{self.id}: none of its tiles can be read. Copy or scan it again.")
        return {"pixels": pixels, "coords": coords[kept]}


def subsample(count: int, most: int) -> np.ndarray:
    """Draw up to `most` of `count` positions, in order. The draw is the same on every run."""
    return np.sort(np.random.default_rng(count).permutation(count)[:most])
