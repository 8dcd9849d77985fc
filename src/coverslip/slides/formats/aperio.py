"""Aperio SVS, with a fast path for its JPEG tiles."""

from pathlib import Path

import numpy as np
import tifffile

from coverslip.slides.formats.jpeg_tiles import JpegTiles, has_jpeg_tiles
from coverslip.slides.formats.openslide_source import OpenSlideSource
from coverslip.slides.source import Level


class AperioSource(OpenSlideSource):
    """Decodes JPEG tiles directly. Other levels, and absent or odd tiles, go to OpenSlide."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._tiff, self._tiles = tifffile.TiffFile(path), dict[int, JpegTiles]()
        for page in self._tiff.pages:
            if isinstance(page, tifffile.TiffPage) and has_jpeg_tiles(page):
                size = Level(page.imagewidth, page.imagelength, page.tilewidth, page.tilelength)
                if size in self.levels:
                    self._tiles.setdefault(self.levels.index(size), JpegTiles(page))

    def block(self, level: int, column: int, row: int, shrink: int) -> np.ndarray | None:
        pixels = self._tiles[level].decode(column, row, shrink) if level in self._tiles else None
        return super().block(level, column, row, shrink) if pixels is None else pixels

    def close(self) -> None:
        self._tiff.close()
        super().close()
