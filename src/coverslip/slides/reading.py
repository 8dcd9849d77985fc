"""Streaming a slide's planned tiles to a network."""

from collections.abc import Iterator

import numpy as np

from coverslip.core.progress import progress
from coverslip.core.threads import read_ahead
from coverslip.slides.settings import Tiling
from coverslip.slides.slide import Slide
from coverslip.slides.source import Grid, SlideError
from coverslip.slides.tiling import TilePlan


class TileStream:
    """Yields each readable tile, reading ahead in a thread. Afterwards `grid` says which."""

    def __init__(
        self, slide: Slide, plan: TilePlan, tiling: Tiling, out_px: int, readers: int = 1
    ) -> None:
        self._slide, self._plan, self._tiling = slide, plan, tiling
        self._out_px, self._readers = out_px, readers
        self._lost = np.zeros(len(plan.coords), bool)

    @property
    def grid(self) -> Grid:
        return Grid(self._plan.coords[~self._lost], self._plan.size0, self._plan.bounds)

    @property
    def damaged(self) -> int:
        return int(self._lost.sum())

    def __iter__(self) -> Iterator[np.ndarray]:
        plan, slide, done = self._plan, self._slide, 0
        batches = slide.read_tiles(
            plan.coords, plan.size0, self._out_px, self._tiling.icc, self._readers
        )
        with progress(None, slide.name[:30], len(plan.coords), "tiles") as bar:
            for tiles in read_ahead(batches):
                self._lost[done : done + len(tiles.damaged)] = tiles.damaged
                done += len(tiles.damaged)
                if tiles.damaged.any() and self._lost.mean() > self._tiling.max_damaged:
                    raise SlideError(
                        f"{slide.name}: at least {self.damaged} of {len(plan.coords)} tiles cannot"
                        f" be read, over the {self._tiling.max_damaged:.0%} allowed. Copy or scan"
                        " it again."
                    )
                yield from (
                    t for t, lost in zip(tiles.pixels, tiles.damaged, strict=True) if not lost
                )
                bar.update(len(tiles.damaged))
