"""The fast path for tiled JPEG TIFF and SVS: decode storage tiles directly, at reduced scale."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile

from coverslip.slides.openslide_source import OpenSlideSource
from coverslip.slides.source import Level

# Formats whose levels are plain TIFF pages, with no overlaps between tiles.
VENDORS = ("aperio", "generic-tiff")

_START = b"\xff\xd8"
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
_ADOBE_TRANSFORM = {tifffile.PHOTOMETRIC.RGB: b"\x00", tifffile.PHOTOMETRIC.YCBCR: b"\x01"}


@dataclass(frozen=True)
class _Page:
    header: bytes
    offsets: tuple[int, ...]
    lengths: tuple[int, ...]
    columns: int


def _strip_header(jpeg: bytes) -> bytes:
    """Strip a JPEG stream's start marker and any JFIF segment, which would force YCbCr."""
    if jpeg[2:4] == b"\xff\xe0":
        return jpeg[4 + int.from_bytes(jpeg[4:6]) :]
    return jpeg[2:]


def _jpeg_page(page: tifffile.TiffPage, level: Level) -> _Page | None:
    usable = (
        page.compression == tifffile.COMPRESSION.JPEG
        and page.photometric in _ADOBE_TRANSFORM
        and page.planarconfig == tifffile.PLANARCONFIG.CONTIG
        and page.shape == (level.height, level.width, 3)
        and (page.tilewidth, page.tilelength) == (level.block_width, level.block_height)
    )
    if not usable:
        return None
    # TIFF keeps the colour space and the tables outside the tiles; the decoder needs both inside.
    tables = _strip_header(page.jpegtables)[:-2] if page.jpegtables else b""
    header = _START + _ADOBE + _ADOBE_TRANSFORM[tifffile.PHOTOMETRIC(page.photometric)] + tables
    columns = -(-level.width // level.block_width)
    return _Page(header, page.dataoffsets, page.databytecounts, columns)


class JpegSource(OpenSlideSource):
    """Decodes JPEG tiles itself. Other levels, and absent or odd tiles, go to OpenSlide."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._pages: dict[int, _Page] = {}
        with tifffile.TiffFile(path) as tiff:
            for page in tiff.pages:
                for index, level in enumerate(self.levels):
                    if isinstance(page, tifffile.TiffPage) and (found := _jpeg_page(page, level)):
                        self._pages.setdefault(index, found)
        self._file = path.open("rb", buffering=0)

    def block(self, level: int, column: int, row: int, shrink: int) -> np.ndarray | None:
        pixels = self._decode(level, column, row, shrink) if level in self._pages else None
        return super().block(level, column, row, shrink) if pixels is None else pixels

    def _decode(self, level: int, column: int, row: int, shrink: int) -> np.ndarray | None:
        page, size = self._pages[level], self.levels[level]
        height, width = size.block_height // shrink, size.block_width // shrink
        index = row * page.columns + column
        try:
            tile = os.pread(self._file.fileno(), page.lengths[index], page.offsets[index])
            pixels = simplejpeg.decode_jpeg(
                page.header + _strip_header(tile), min_height=height, min_width=width
            )
        except (ValueError, IndexError):
            return None
        return pixels if pixels.shape[:2] == (height, width) else None

    def close(self) -> None:
        self._file.close()
        super().close()
