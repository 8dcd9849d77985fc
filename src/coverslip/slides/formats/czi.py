"""Zeiss CZI files that OpenSlide refuses, such as those in JPEG XR, read with czifile."""

import logging
import struct
import threading
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cachetools
import cv2
import czifile
import numpy as np

from coverslip.slides.formats.colour import require_rgb
from coverslip.slides.formats.focus import sharpest_plane
from coverslip.slides.formats.ome_tiff import parse_header
from coverslip.slides.source import Level, SlideError, Source, mpp_properties

_BLOCK_PX = 1024
_CACHE_BYTES = 256 << 20  # stored tiles overlap and lie on no grid, so each serves several blocks
_CUT_SHORT = "it is a CZI file that is cut short. Copy it again."

logging.getLogger("czifile").addHandler(logging.NullHandler())  # its lines name no slide


@dataclass(frozen=True, eq=False)
class _Tile:
    """A stored tile. `edges` are its left, top, right and bottom, in level-0 pixels."""

    entry: Any
    edges: tuple[int, int, int, int]
    downsample: float
    place: dict[str, int]  # along each of the other axes

    @classmethod
    def of(cls, entry: Any) -> _Tile:
        start, size, stored = (
            dict(zip(entry.dims, each, strict=True))
            for each in (entry.start, entry.shape, entry.stored_shape)
        )
        edges = (start["X"], start["Y"], start["X"] + size["X"], start["Y"] + size["Y"])
        downsample = max(size["X"], size["Y"]) / max(stored["X"], stored["Y"])
        place = defaultdict(int, start, S=entry.scene_index, M=entry.mosaic_index)
        return cls(entry, edges, downsample, place)


def _downsamples(tiles: list[_Tile]) -> list[int]:
    """List the pyramid levels that every scene has."""
    by_scene = defaultdict[int, set[int]](set)
    for tile in tiles:
        by_scene[tile.place["S"]].add(round(tile.downsample))
    return sorted(set.intersection(*by_scene.values()) | {1})


def _overlapping(edges: np.ndarray) -> list[int]:
    """Index the rectangles, given relative to a block, that reach into it."""
    inside = (edges[:, :2] < _BLOCK_PX).all(axis=1) & (edges[:, 2:] > 0).all(axis=1)
    return np.flatnonzero(inside).tolist()


class CziSource(Source):
    """One focal plane, with all its scenes in their places on the slide."""

    def __init__(self, czi: Any, tiles: list[_Tile], cache: cachetools.Cache) -> None:
        self._czi, self._downsamples = czi, _downsamples(tiles)
        self._tiles: list[list[_Tile]] = [[] for _ in self._downsamples]
        for tile in sorted(tiles, key=lambda tile: tile.place["M"]):  # a later tile lies on top
            nearest = np.abs(np.log(tile.downsample / np.array(self._downsamples))).argmin()
            if 0.75 < tile.downsample / self._downsamples[nearest] < 1.33:
                self._tiles[nearest].append(tile)
        edges = [np.array([tile.edges for tile in level]) for level in self._tiles]
        self._edges = [level - np.tile(edges[0][:, :2].min(axis=0), 2) for level in edges]
        self._scenes = np.array([tile.place["S"] for tile in self._tiles[0]])
        width, height = self._edges[0][:, 2:].max(axis=0).tolist()
        self.levels = [
            Level(-(-width // factor), -(-height // factor), _BLOCK_PX, _BLOCK_PX)
            for factor in self._downsamples
        ]
        self._decoded = cachetools.cached(cache, condition=threading.Condition())(self._decode)

    def _decode(self, tile: _Tile, width: int, height: int) -> np.ndarray:
        pixels = tile.entry.read_segment_data(self._czi).data()
        image = pixels.reshape(pixels.shape[-3:])
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)

    def _scanned(self, scene: int, factor: int, corner: np.ndarray) -> np.ndarray:
        """Mask what a scene covers of a block. A coarse tile has a fill colour over the rest."""
        mask = np.zeros((_BLOCK_PX, _BLOCK_PX), np.uint8)
        edges = np.rint(self._edges[0][self._scenes == scene] / factor).astype(int) - corner
        for left, top, right, bottom in edges[_overlapping(edges)].clip(0).tolist():
            mask[top:bottom, left:right] = 1
        return mask

    def read_block(self, level: int, column: int, row: int) -> np.ndarray | None:
        factor, corner = self._downsamples[level], np.tile([column, row], 2) * _BLOCK_PX
        edges = np.rint(self._edges[level] / factor).astype(int) - corner
        pixels = np.full((_BLOCK_PX, _BLOCK_PX, 3), 255, np.uint8)
        for index in _overlapping(edges):
            tile, (left, top, right, bottom) = self._tiles[level][index], edges[index].tolist()
            if right == left or bottom == top:
                continue
            try:
                stored = self._decoded(tile, right - left, bottom - top)
            except ValueError, IndexError, RuntimeError, struct.error:
                return None
            window = np.s_[max(top, 0) : bottom, max(left, 0) : right]
            part = stored[max(-top, 0) : _BLOCK_PX - top, max(-left, 0) : _BLOCK_PX - left]
            if level:
                mask = self._scanned(tile.place["S"], factor, corner)[window]
                np.copyto(pixels[window], part, where=mask.view(bool)[..., None])
            else:
                pixels[window] = part
        return pixels

    def close(self) -> None:
        self._czi.close()


def _listed_tiles(czi: Any) -> list[_Tile]:
    """Read the directory itself, since czifile makes do with whichever tiles it can find."""
    segment = czifile.CziSegment(czi, czi.header.directory_position)
    if segment.sid != czifile.CziSubBlockDirectorySegmentData.SID:
        raise SlideError(_CUT_SHORT)
    directory: Any = segment.data()
    if not directory.entries or any(entry.file_part for entry in directory.entries):
        raise SlideError("its pixels are absent, or are in other files. Save it as one CZI file.")
    return [_Tile.of(entry) for entry in directory.entries]


def _require_one_colour_image(tiles: list[_Tile]) -> None:
    pixel, channels = tiles[0].entry.pixel_type, len({tile.place["C"] for tile in tiles})
    require_rgb(channels * pixel.samples, pixel.dtype)
    if channels > 1:
        raise SlideError("it has three grey channels, as in fluorescence. Export it as RGB.")
    if (times := len({tile.place["T"] for tile in tiles})) > 1:
        raise SlideError(f"it is a series of {times} time points. Export one of them.")
    if unknown := {int(t.entry.compression) for t in tiles if not t.entry.decode} - {0}:
        raise SlideError(
            f"its CZI compression, number {min(unknown)}, has no decoder. Save it with JPEG XR."
        )


def _open_planes(czi: Any) -> Source:
    tiles = _listed_tiles(czi)
    _require_one_colour_image(tiles)
    header = parse_header(czi.metadata() or "")
    metres = (header.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XY")
    sizes = mpp_properties(*(round(float(size or 0) * 1e6, 9) for size in metres))
    czi.set_lock(True)  # several threads read
    cache: cachetools.Cache = cachetools.LRUCache(_CACHE_BYTES, getsizeof=lambda tile: tile.nbytes)
    planes = [
        CziSource(czi, [tile for tile in tiles if tile.place["Z"] == z], cache)
        for z in sorted({tile.place["Z"] for tile in tiles})
    ]
    source = sharpest_plane(planes)
    source.properties = sizes
    return source


def open_czi(path: Path) -> Source:
    """Open a CZI file at its sharpest focal plane. Its label is an attachment, and is not read."""
    with ExitStack() as stack:
        try:
            source = _open_planes(stack.enter_context(czifile.CziFile(path)))
        except czifile.CziFileError, czifile.CziSegmentNotFoundError, struct.error:
            raise SlideError(_CUT_SHORT) from None
        stack.pop_all()  # the source closes the file
    return source
