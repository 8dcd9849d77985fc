"""Several scanned regions of one slide, read as one image."""

from collections.abc import Sequence

import numpy as np

from coverslip.slides.cutting import Cutter
from coverslip.slides.source import Box, Level, Source, block_side

_GAP_PX = 2048  # so that no tile and no piece of tissue spans two regions
_ROW_PX = 250_000


def _lay_out(sizes: Sequence[Level], step: int) -> list[Box]:
    """Place regions left to right, in rows, with their corners on multiples of `step`."""
    boxes, x, y = list[Box](), 0, 0
    for size in sizes:
        if x and x + size.width > _ROW_PX:
            x, y = 0, -(-(max(box.y + box.height for box in boxes) + _GAP_PX) // step) * step
        boxes.append(Box(x, y, size.width, size.height))
        x = -(-(x + size.width + _GAP_PX) // step) * step
    return boxes


class RegionsSource(Source):
    """Regions of one pixel size, side by side on white. The first keeps its own coordinates."""

    def __init__(self, regions: Sequence[Source]) -> None:
        self._regions = regions
        deepest = max(regions, key=lambda region: len(region.levels)).levels
        self._side = side = block_side(deepest[0].block_width)
        self._boxes = _lay_out([region.levels[0] for region in regions], side)
        width = max(box.x + box.width for box in self._boxes)
        height = max(box.y + box.height for box in self._boxes)
        self._downsamples = sorted({round(deepest[0].width / level.width) for level in deepest})
        self.levels = [
            Level(-(-width // factor), -(-height // factor), side, side)
            for factor in self._downsamples
        ]
        self.properties, self.profile = regions[0].properties, regions[0].profile
        corners = ", ".join(f"({box.x}, {box.y})" for box in self._boxes)
        self.notes = (
            f"its {len(regions)} scanned regions are read side by side, from pixels {corners}",
            *dict.fromkeys(note for region in regions for note in region.notes),
        )

    def read_block(self, level: int, column: int, row: int) -> np.ndarray | None:
        return self.block(level, column, row, 1)

    def block(self, level: int, column: int, row: int, shrink: int) -> np.ndarray | None:
        size0, side = self._side * self._downsamples[level], self._side // shrink
        pixels = np.full((side, side, 3), 255, np.uint8)
        for region, box in zip(self._regions, self._boxes, strict=True):
            x, y = column * size0 - box.x, row * size0 - box.y
            if -size0 < x < box.width and -size0 < y < box.height:
                (tiles,) = Cutter(region, size0, side).cut(np.array([[x, y]]), readers=1)
                if tiles.damaged[0]:
                    return None
                np.minimum(pixels, tiles.pixels[0], out=pixels)  # each is white beyond its edge
        return pixels

    def close(self) -> None:
        for region in self._regions:
            region.close()
