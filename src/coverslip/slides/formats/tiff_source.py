"""A pyramid of TIFF pages, decoded by tifffile."""

import io
import math
import os
from collections.abc import Mapping, Sequence

import numpy as np
import tifffile
from PIL import Image, ImageCms

from coverslip.slides.formats.colour import (
    Channel,
    require_bright_field,
    require_rgb,
    rgb_order,
    with_true_colour,
)
from coverslip.slides.formats.focus import sharpest_plane
from coverslip.slides.formats.jpeg_tiles import JpegTiles, has_jpeg_tiles
from coverslip.slides.formats.tiff_damage import Page, was_filled_in
from coverslip.slides.source import Level, SlideError, Source

_LEAST_BAND_ROWS = 64
_MAX_BLOCK_PX = 178_000_000  # as for a plain image
_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)


def _layout(page: Page) -> tifffile.TiffPage:
    """Give the page whose tags describe this one."""
    assert page.keyframe is not None
    return page.keyframe


def _level(page: tifffile.TiffPage) -> Level:
    """A block is one tile, or a band of whole strips."""
    if page.compression != 1 and page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise SlideError(f"its TIFF compression, {name}, has no decoder. Export it with JPEG.")
    if page.is_tiled:
        width, height = math.lcm(page.tilewidth, 8), math.lcm(page.tilelength, 8)
    else:
        band = math.lcm(page.rowsperstrip, 8)
        width = -(-page.imagewidth // 8) * 8
        height = min(-(-_LEAST_BAND_ROWS // band) * band, -(-page.imagelength // 8) * 8)
    if width * height > _MAX_BLOCK_PX:
        raise SlideError("too large for an image that is not tiled. Convert it to a tiled TIFF.")
    return Level(page.imagewidth, page.imagelength, width, height)


def _read_samples(page: Page, size: Level, column: int, row: int) -> np.ndarray:
    """Decode a block of a page as (height, width, samples). Absent tiles are white."""
    layout, left, top = _layout(page), column * size.block_width, row * size.block_height
    width = min(size.block_width, size.width - left)
    height = min(size.block_height, size.height - top)
    part_width = layout.tilewidth or size.width
    part_height = layout.tilelength or layout.rowsperstrip
    across, down = -(-size.width // part_width), -(-size.height // part_height)
    planes, samples = layout.shaped[0], layout.shaped[-1]
    pixels = np.full((height, width, planes, samples), 255, np.uint8)
    descriptor = page.parent.filehandle.fileno()
    for plane, i, j in np.ndindex(planes, -(-height // part_height), -(-width // part_width)):
        y, x = i * part_height, j * part_width
        index = (plane * down + (top + y) // part_height) * across + (left + x) // part_width
        if length := page.databytecounts[index]:
            data = os.pread(descriptor, length, page.dataoffsets[index])
            part = layout.decode(data, index, jpegtables=page.jpegtables)[0]
            if part is None or was_filled_in(layout, data, part):
                raise ValueError("a tile or strip is cut short")
            place = pixels[y : y + part_height, x : x + part_width, plane]
            place[:] = part[0, : place.shape[0], : place.shape[1]]
    return pixels.reshape(height, width, -1)


class TiffSource(Source):
    """One focal plane. Each level is a colour page, or a red, a green and a blue page."""

    def __init__(self, levels: Sequence[Sequence[Page]], properties: Mapping[str, str]) -> None:
        self._pages, self.properties = levels, properties
        self.levels = [_level(_layout(pages[0])) for pages in levels]
        self._jpeg = {
            index: JpegTiles(page)
            for index, (page, *_) in enumerate(levels)
            if has_jpeg_tiles(layout := _layout(page))
            and not (layout.tilewidth % 8 or layout.tilelength % 8)
        }
        first = _layout(levels[0][0])
        self._alpha = next((kind for kind in first.extrasamples[:1] if kind in _ALPHA), None)
        if first.iccprofile and first.samplesperpixel >= 3:
            self.profile = ImageCms.ImageCmsProfile(io.BytesIO(first.iccprofile))

    def block(self, level: int, column: int, row: int, shrink: int) -> np.ndarray | None:
        pixels = self._jpeg[level].decode(column, row, shrink) if level in self._jpeg else None
        return super().block(level, column, row, shrink) if pixels is None else pixels

    def read_block(self, level: int, column: int, row: int) -> Image.Image | np.ndarray | None:
        size = self.levels[level]
        try:
            pixels = np.dstack([_read_samples(p, size, column, row) for p in self._pages[level]])
        except ValueError, IndexError, RuntimeError:  # each codec's error is a RuntimeError
            return None
        if self._alpha is None or pixels.shape[2] != 4:
            return pixels[..., :3]
        mode = "RGBa" if self._alpha == tifffile.EXTRASAMPLE.ASSOCALPHA else "RGBA"
        return Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes()).convert("RGBA")

    def close(self) -> None:
        self._pages[0][0].parent.close()


def _page_grid(level: tifffile.TiffPageSeries) -> list[list[Page]]:
    """Arrange a level's pages by focal plane, and then by channel."""
    axes, shape = level.axes, level.shape
    sizes = {axis: size for axis, size in zip(axes, shape, strict=True) if axis not in "YXS"}
    if (count := math.prod(size for axis, size in sizes.items() if axis not in "ZC")) > 1:
        raise SlideError(f"it is a series of {count} time points or the like. Export one of them.")
    pages = [page for page in level.pages if page is not None]
    if len(pages) != math.prod(sizes.values()):
        raise SlideError("some planes that its header lists are absent. Copy or convert it again.")
    planes, channels = sizes["Z"], sizes["C"]
    if axes.index("C") < axes.index("Z"):
        return [pages[z::planes] for z in range(planes)]
    return [pages[z * channels : (z + 1) * channels] for z in range(planes)]


def open_series(
    series: tifffile.TiffPageSeries, properties: Mapping[str, str], channels: Sequence[Channel] = ()
) -> Source:
    """Open an unsqueezed series, which has Z and C axes, at its sharpest focal plane."""
    grids, first = [_page_grid(level) for level in series.levels], series.keyframe
    pages = len(grids[0][0])
    rgba = first.samplesperpixel == 4 and first.photometric == tifffile.PHOTOMETRIC.RGB
    require_rgb(pages * (3 if rgba else first.samplesperpixel), first.dtype)
    order = rgb_order(channels) if pages == 3 else [0]
    source = sharpest_plane(
        [
            TiffSource([[level[index] for index in order] for level in plane], properties)
            for plane in zip(*grids, strict=True)
        ]
    )
    if pages == 3:
        require_bright_field(source)
    return with_true_colour(source)
