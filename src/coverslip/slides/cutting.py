"""Cutting tiles from storage blocks, each of which is decoded once."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from coverslip.slides.source import Level, Source

_SHRINKS = (1, 2, 4, 8)  # what a JPEG decoder does for free
_MAX_ENLARGEMENT = 1.05  # a level this much coarser than asked for still serves
_TRIANGLE_VARIANCE = 0.2  # of a sampled triangle filter, over its half-width squared
_BATCH_PX = 1 << 20  # per reader; small enough to stay in the processor's cache
# Damage looks like tissue, so that tiles are planned over it, and then counted as lost.
_DAMAGE_COLOUR = (255, 64, 255)

Cell = tuple[int, int]


@dataclass(frozen=True)
class Tiles:
    """RGB tiles (n, side, side, 3), and which of them touch a block that could not be read."""

    pixels: np.ndarray
    damaged: np.ndarray


def choose_level(levels: list[Level], downsample: float) -> tuple[int, int]:
    """Choose the level, and a further shrink factor, that give `downsample` with least work."""
    full = levels[0].width
    level = max(
        (i for i, size in enumerate(levels) if full / size.width <= downsample * _MAX_ENLARGEMENT),
        default=0,
    )
    remaining = downsample * _MAX_ENLARGEMENT * levels[level].width / full
    return level, max((shrink for shrink in _SHRINKS if shrink <= remaining), default=1)


def _antialias_kernel(reduction: float, shrink: int) -> np.ndarray | None:
    """Give the blur that makes linear interpolation as smooth as Pillow's bilinear filter.

    That filter widens with the reduction, so a tile is equally sharp whatever the scanner's pixel
    size, but it costs several times as much. Blocks that were shrunk have some of the blur already.
    """
    variance = _TRIANGLE_VARIANCE * (reduction**2 - 1) - (1 - shrink**-2) / 12
    if variance < 0.02:
        return None
    return np.array([variance / 2, 1 - variance, variance / 2], np.float32)


class Cutter:
    """Cuts squares of `size0` level-0 pixels and resamples them to `out_px`.

    `pyramid=False` reads level 0 alone.
    """

    def __init__(self, source: Source, size0: int, out_px: int, pyramid: bool = True) -> None:
        self._source, self._out_px = source, out_px
        levels = source.levels if pyramid else source.levels[:1]
        self._level, self._shrink = choose_level(levels, size0 / out_px)
        full, level = source.levels[0], source.levels[self._level]
        self._scale = (
            np.array([level.width / full.width, level.height / full.height]) / self._shrink
        )
        self._size = np.maximum(1, np.rint(size0 * self._scale)).astype(int).tolist()
        self._block = (level.block_width // self._shrink, level.block_height // self._shrink)
        self._extent = (-(-level.width // self._shrink), -(-level.height // self._shrink))
        self._reduction = (size0 * self._scale / out_px).tolist()
        self._kernel = _antialias_kernel(self._reduction[0], self._shrink)

    def cut(self, coords: np.ndarray, readers: int) -> Iterator[Tiles]:
        """Yield batches in the order of `coords`. Row by row, few blocks are held at once."""
        corners = (coords * self._scale).tolist()
        step = readers * max(1, _BATCH_PX // max(self._size[0], self._out_px) ** 2)
        needs = [
            {
                cell
                for x, y in corners[start : start + step]
                for cell in self._blocks_under(round(x), round(y))
            }
            for start in range(0, len(corners), step)
        ]
        last_use = {cell: batch for batch, cells in enumerate(needs) for cell in cells}
        blocks: dict[Cell, np.ndarray | None] = {}
        with ThreadPoolExecutor(readers) as pool:
            apply = pool.map if readers > 1 else map
            for batch, cells in enumerate(needs):
                undecoded = sorted(cells - blocks.keys())
                blocks.update(zip(undecoded, apply(self._decode, undecoded), strict=True))
                batch_corners = corners[batch * step : (batch + 1) * step]
                pixels = np.empty((len(batch_corners), self._out_px, self._out_px, 3), np.uint8)
                damaged = list(apply(partial(self._assemble, blocks), batch_corners, pixels))
                yield Tiles(pixels, np.array(damaged))
                for cell in cells:
                    if last_use[cell] == batch:
                        del blocks[cell]

    def _decode(self, cell: Cell) -> np.ndarray | None:
        return self._source.block(self._level, cell[1], cell[0], self._shrink)

    def _blocks_under(self, x: int, y: int) -> list[Cell]:
        """List the (row, column) of each block under a tile."""
        right = min(x + self._size[0], self._extent[0]) - 1
        bottom = min(y + self._size[1], self._extent[1]) - 1
        if right < max(x, 0) or bottom < max(y, 0):
            return []
        width, height = self._block
        return [
            (row, column)
            for row in range(max(y, 0) // height, bottom // height + 1)
            for column in range(max(x, 0) // width, right // width + 1)
        ]

    def _assemble(
        self, blocks: dict[Cell, np.ndarray | None], corner: list[float], out: np.ndarray
    ) -> bool:
        x, y = round(corner[0]), round(corner[1])
        (width, height), (block_width, block_height) = self._size, self._block
        exact = width == height == self._out_px
        canvas = out if exact else np.empty((height, width, 3), np.uint8)
        right, bottom = min(x + width, self._extent[0]), min(y + height, self._extent[1])
        under = [(cell, blocks[cell]) for cell in self._blocks_under(x, y)]
        damaged = any(block is None for _, block in under)
        if min(x, y) < 0 or (right - x, bottom - y) != (width, height):
            canvas.fill(255)
        for (row, column), block in under:
            left, top = column * block_width, row * block_height
            x0, x1 = max(x, left), min(right, left + block_width)
            y0, y1 = max(y, top), min(bottom, top + block_height)
            canvas[y0 - y : y1 - y, x0 - x : x1 - x] = (
                _DAMAGE_COLOUR
                if block is None
                else block[y0 - top : y1 - top, x0 - left : x1 - left]
            )
        if not exact:
            self._resample(canvas, corner[0] - x, corner[1] - y, out)
        return damaged

    def _resample(self, canvas: np.ndarray, left: float, top: float, out: np.ndarray) -> None:
        """Resize into `out` the tile whose corner is a fraction of a pixel from the canvas's."""
        (x, y), size = self._reduction, (self._out_px, self._out_px)
        if x >= 2:
            cv2.resize(canvas, size, out, interpolation=cv2.INTER_AREA)
            return
        if self._kernel is not None:
            canvas = cv2.sepFilter2D(canvas, -1, self._kernel, self._kernel)
        to_canvas = np.array([[x, 0, left + (x - 1) / 2], [0, y, top + (y - 1) / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(canvas, to_canvas, size, out, flags, cv2.BORDER_REPLICATE)
