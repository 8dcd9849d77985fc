"""Streaming a slide's planned tiles to a network."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coverslip.core.progress import progress
from coverslip.core.threads import read_ahead
from coverslip.slides.cutting import Tiles
from coverslip.slides.settings import Tiling
from coverslip.slides.slide import Slide
from coverslip.slides.source import Grid, SlideError
from coverslip.slides.stains import balanced, normalise
from coverslip.slides.tiling import TilePlan


class TileStream:
    """Yields readable tiles, reading ahead in a thread. Afterwards, `grid` lists those read."""

    def __init__(
        self, slide: Slide, plan: TilePlan, tiling: Tiling, out_px: int, readers: int = 1
    ) -> None:
        self._slide, self._plan, self._tiling = slide, plan, tiling
        self._out_px, self._readers = out_px, readers
        self._unreadable = np.zeros(len(plan.coords), bool)

    @property
    def grid(self) -> Grid:
        return Grid(self._plan.coords[~self._unreadable], self._plan.size0, self._plan.bounds)

    @property
    def damaged(self) -> int:
        return int(self._unreadable.sum())

    def _normalised(self, tiles: Tiles) -> Tiles:
        tiles = replace(tiles, pixels=balanced(tiles.pixels, self._plan.white_balance))
        if (matrix := self._plan.normaliser) is not None:
            for tile in tiles.pixels:
                tile[:] = normalise(tile, matrix)
        return tiles

    def __iter__(self) -> Iterator[np.ndarray]:
        return (tile for _, tile in self.numbered())

    def numbered(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (index in the plan, tile) for each readable tile."""
        plan, slide, done = self._plan, self._slide, 0
        batches = slide.read_tiles(
            plan.coords, plan.size0, self._out_px, self._tiling.icc, self._readers
        )
        with progress(None, slide.name[:30], len(plan.coords), "tiles") as bar:
            for tiles in read_ahead(map(self._normalised, batches)):
                self._unreadable[done : done + len(tiles.damaged)] = tiles.damaged
                done += len(tiles.damaged)
                if tiles.damaged.any() and self._unreadable.mean() > self._tiling.max_damaged:
                    raise SlideError(
                        f"{slide.name}: at least {self.damaged} of {len(plan.coords)} tiles cannot"
                        f" be read, over the {self._tiling.max_damaged:.0%} allowed. Copy or scan"
                        " it again."
                    )
                first = done - len(tiles.damaged)
                yield from (
                    (first + i, tiles.pixels[i]) for i in np.flatnonzero(~tiles.damaged).tolist()
                )
                bar.update(len(tiles.damaged))
