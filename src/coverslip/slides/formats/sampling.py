"""A few blocks that stand for a whole slide, for choices that its header cannot settle."""

from collections.abc import Iterator

import cv2
import numpy as np

from coverslip.slides.source import Source

_MOST_BLOCKS_A_SIDE = 8
_CELL_PX = 32
_SPOTS = 8

Spot = tuple[float, float]  # x and y, as fractions of the slide's width and height


def visible_block(source: Source, level: int, column: int, row: int) -> np.ndarray | None:
    """Read a block without its padding beyond the level's edge; None if it is damaged."""
    size, pixels = source.levels[level], source.block(level, column, row, 1)
    height, width = size.height - row * size.block_height, size.width - column * size.block_width
    return None if pixels is None else pixels[:height, :width]


def coarse_blocks(source: Source) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield the x, y and pixels of readable blocks that are spread over the coarsest level."""
    size = source.levels[-1]
    rows, columns = (
        np.linspace(0, count - 1, min(count, _MOST_BLOCKS_A_SIDE)).astype(int).tolist()
        for count in (size.rows, size.columns)
    )
    for row in rows:
        for column in columns:
            if (pixels := visible_block(source, len(source.levels) - 1, column, row)) is not None:
                yield column * size.block_width, row * size.block_height, pixels


def detail(pixels: np.ndarray) -> np.ndarray:
    """Measure the fine detail at each pixel, as the size of its Laplacian."""
    return np.abs(cv2.Laplacian(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.CV_32F, ksize=3))


def tissue_spots(source: Source) -> list[Spot]:
    """Find the places with most texture, which are tissue if the slide has any."""
    size, found = source.levels[-1], list[tuple[float, Spot]]()
    for left, top, pixels in coarse_blocks(source):
        height, width = pixels.shape[:2]
        columns, rows = -(-width // _CELL_PX), -(-height // _CELL_PX)
        cells = cv2.resize(detail(pixels), (columns, rows), interpolation=cv2.INTER_AREA)
        for index in np.argsort(cells, axis=None)[-_SPOTS:].tolist():
            row, column = divmod(index, columns)
            x, y = left + (column + 0.5) * width / columns, top + (row + 0.5) * height / rows
            found.append((cells[row, column], (x / size.width, y / size.height)))
    return [spot for _, spot in sorted(found)[-_SPOTS:]]


def blocks_at(source: Source, level: int, spots: list[Spot]) -> Iterator[np.ndarray]:
    """Yield the readable blocks of a level that lie under the spots."""
    size = source.levels[level]
    cells = {
        (int(x * size.width) // size.block_width, int(y * size.height) // size.block_height)
        for x, y in spots
    }
    for cell in sorted(cells):
        if (pixels := visible_block(source, level, *cell)) is not None:
            yield pixels
