"""OME-Zarr (NGFF) 0.4 and 0.5: one image, or the several that bioformats2raw writes."""

import math
import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from coverslip.slides.formats.colour import Channel, require_bright_field, require_rgb, rgb_order
from coverslip.slides.formats.focus import sharpest_plane
from coverslip.slides.formats.ome_tiff import parse_header
from coverslip.slides.formats.scans import StoredImage, open_scans
from coverslip.slides.formats.zarr_store import ome_attributes
from coverslip.slides.source import Level, SlideError, Source, block_side, mpp_properties

_MICRONS = {
    "micrometer": 1.0,
    "nanometer": 1e-3,
    "millimeter": 1e3,
    "centimeter": 1e4,
    "meter": 1e6,
}
_TISSUE_GREENS = (30, 215)  # between an unscanned area's black and glass
_LEAST_TISSUE, _NEAR_FILL = 0.05, 30
_COARSE_SAMPLES, _FINE_SAMPLES = 64, 4  # a side; at a finer level, each may cost a chunk


class ZarrSource(Source):
    """One focal plane of a pyramid of arrays, whose `axes` are among t, c, z, y and x."""

    def __init__(
        self,
        arrays: Sequence[zarr.Array],
        axes: str,
        plane: int,
        order: list[int],
        properties: Mapping[str, str],
    ) -> None:
        self._arrays, self._axes, self._order, self.properties = arrays, axes, order, properties
        self._depths = [a.shape[axes.index("z")] if "z" in axes else 1 for a in arrays]
        self._plane, x, y = plane, axes.index("x"), axes.index("y")
        self.levels = [
            Level(a.shape[x], a.shape[y], block_side(a.chunks[x]), block_side(a.chunks[y]))
            for a in arrays
        ]

    def _stored(self, level: int, rows: slice, columns: slice, channels: slice | int) -> np.ndarray:
        plane = self._plane * self._depths[level] // self._depths[0]
        wanted: dict[str, Any] = {"y": rows, "x": columns, "c": channels, "z": plane}
        return np.asarray(self._arrays[level][tuple(wanted.get(a, 0) for a in self._axes)])

    def _read(self, level: int, rows: slice, columns: slice) -> np.ndarray:
        stored = self._stored(level, rows, columns, slice(None))
        channels = np.moveaxis(stored, [a for a in self._axes if a in "cyx"].index("c"), 0)
        return np.dstack([channels[index] for index in self._order])

    def _greens(self, level: int, other: int, rows: slice, columns: slice) -> np.ndarray:
        """Sample the green channel at another level, over what a block of `level` covers."""
        size, count = self.levels[other], _FINE_SAMPLES if other < level else _COARSE_SAMPLES
        factor, spans = size.width / self.levels[level].width, []
        for span, side in ((rows, size.height), (columns, size.width)):
            stop = min(math.ceil(span.stop * factor), side)
            start = min(int(span.start * factor), stop - 1)
            step = max(1, (stop - start) // count)
            spans.append(slice(start + step // 2, stop, step))
        return self._stored(other, spans[0], spans[1], self._order[1]).astype(int)

    def _was_lost(self, level: int, rows: slice, columns: slice, fill: int) -> bool:
        """Tell whether the coarsest or the finest level has tissue where a block is absent."""
        for other in sorted({0, len(self.levels) - 1} - {level}, reverse=True):
            green = self._greens(level, other, rows, columns)
            tissue = (green > _TISSUE_GREENS[0]) & (green < _TISSUE_GREENS[1])
            # The blurred edge of an unscanned area is as dark as tissue, but lies beside fill.
            if tissue.mean() > _LEAST_TISSUE and (np.abs(green - fill) > _NEAR_FILL).mean() > 0.5:
                return True
        return False

    def read_block(self, level: int, column: int, row: int) -> np.ndarray | None:
        size = self.levels[level]
        rows = slice(row * size.block_height, (row + 1) * size.block_height)
        columns = slice(column * size.block_width, (column + 1) * size.block_width)
        try:
            pixels = self._read(level, rows, columns)
            # An absent chunk reads as the fill value. It was never scanned, or was lost in a copy.
            fill = int(self._arrays[level].fill_value or 0)
            absent = np.array([(pixels[..., channel] == fill).all() for channel in range(3)])
            if not fill and absent.any() and pixels.max() > _NEAR_FILL:  # one channel was lost
                return None
            if absent.any() and self._was_lost(level, rows, columns, fill):
                return None
        except ValueError, RuntimeError, OSError, EOFError, zlib.error:
            return None
        return np.full_like(pixels, 255) if absent.all() else pixels


def _pixel_size(multiscale: dict[str, Any], axis: int) -> float | None:
    microns = _MICRONS.get(multiscale["axes"][axis].get("unit"))
    steps = [
        step["scale"][axis]
        for owner in (multiscale["datasets"][0], multiscale)
        for step in owner.get("coordinateTransformations", ())
        if "scale" in step
    ]
    return microns * float(np.prod(steps)) if microns and steps else None


def _channels(attributes: dict[str, Any]) -> list[Channel]:
    return [
        Channel(channel.get("label") or "", int(channel.get("color", "0").lstrip("#"), 16))
        for channel in attributes.get("omero", {}).get("channels", ())
    ]


def _open_image(
    arrays: list[zarr.Array], axes: str, channels: list[Channel], properties: Mapping[str, str]
) -> Source:
    sizes = dict(zip(axes, arrays[0].shape, strict=True))
    require_rgb(sizes.get("c", 1), arrays[0].dtype)
    if sizes.get("t", 1) > 1:
        raise SlideError(f"it is a series of {sizes['t']} time points. Export one of them.")
    if not any(array.nchunks_initialized for array in reversed(arrays)):
        raise SlideError("it has headers and no pixels. Copy the whole folder again.")
    order = rgb_order(channels)
    source = sharpest_plane(
        [ZarrSource(arrays, axes, z, order, properties) for z in range(sizes.get("z", 1))]
    )
    require_bright_field(source)
    return source


def _stored_image(folder: Path, name: str) -> StoredImage:
    attributes = ome_attributes(folder) or {}
    multiscale = attributes["multiscales"][0]
    if not isinstance(multiscale.get("axes", [""])[0], dict):
        raise SlideError("it is OME-Zarr older than 0.4. Convert it again with a current tool.")
    axes = "".join(
        {"channel": "c", "time": "t"}.get(axis.get("type"), axis["name"][0].lower())
        for axis in multiscale["axes"]
    )
    group = zarr.open_group(folder, mode="r")  # it refuses a path that leads out of the store
    arrays: list[Any] = [group[dataset["path"]] for dataset in multiscale["datasets"]]
    x, y = axes.index("x"), axes.index("y")
    mpp, shape = _pixel_size(multiscale, x), arrays[0].shape
    header = mpp_properties(mpp, _pixel_size(multiscale, y))
    opener = partial(_open_image, arrays, axes, _channels(attributes), header)
    name = name or multiscale.get("name") or ""
    return StoredImage(name, shape[x], shape[y], mpp, len(arrays) > 1, opener)


def _converted_images(store: Path) -> list[StoredImage]:
    """List the images of bioformats2raw's layout, which are the groups 0, 1 and so on."""
    if (header := store / "OME/METADATA.ome.xml").exists():
        listed = parse_header(header.read_text("utf-8")).findall("{*}Image")
        names = [image.get("Name", "") for image in listed]
    else:
        names = ["" for folder in store.iterdir() if folder.name.isdigit()]
    return [_stored_image(store / str(number), name) for number, name in enumerate(names)]


def open_ome_zarr(store: Path) -> Source:
    """Open the scans of an OME-Zarr store."""
    attributes = ome_attributes(store)
    if attributes is None:
        raise SlideError(
            "its header, zarr.json or the hidden file .zattrs, is absent or broken. Copy the folder"
            " again, with its hidden files."
        )
    if not attributes.keys() & {"multiscales", "bioformats2raw.layout"} or "plate" in attributes:
        raise SlideError("it is a Zarr store, but not of a slide. Export the slide as OME-Zarr.")
    try:
        single = "multiscales" in attributes
        images = [_stored_image(store, "")] if single else _converted_images(store)
    except (LookupError, ValueError, TypeError) as error:
        raise SlideError(
            f"a part of the store is absent or not valid OME-Zarr ({error}). Copy the folder again,"
            " with its hidden files."
        ) from None
    return open_scans(images)
