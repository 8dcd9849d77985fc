"""OME-Zarr (NGFF) 0.4 and 0.5: one image, or the several that bioformats2raw writes."""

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
_TISSUE_GREYS = (30, 215)  # between an unscanned area's black and glass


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

    def _read(self, level: int, rows: slice, columns: slice) -> np.ndarray:
        plane = self._plane * self._depths[level] // self._depths[0]
        wanted: dict[str, Any] = {"y": rows, "x": columns, "c": slice(None), "z": plane}
        stored = np.asarray(self._arrays[level][tuple(wanted.get(a, 0) for a in self._axes)])
        channels = np.moveaxis(stored, [a for a in self._axes if a in "cyx"].index("c"), 0)
        return np.dstack([channels[index] for index in self._order])

    def _shows_tissue(self, level: int, rows: slice, columns: slice) -> bool:
        """Tell whether the coarsest level has tissue over most of a block."""
        factor = self.levels[level].width / self.levels[-1].width
        spans = (slice(int(s.start / factor), int(s.stop / factor) + 1) for s in (rows, columns))
        grey = self._read(-1, *spans).mean(axis=2)
        return bool(((grey > _TISSUE_GREYS[0]) & (grey < _TISSUE_GREYS[1])).mean() > 0.5)

    def read_block(self, level: int, column: int, row: int) -> np.ndarray | None:
        size = self.levels[level]
        rows = slice(row * size.block_height, (row + 1) * size.block_height)
        columns = slice(column * size.block_width, (column + 1) * size.block_width)
        try:
            pixels = self._read(level, rows, columns)
            # An absent chunk reads as the fill value. It was never scanned, or was lost in a copy.
            fill = self._arrays[level].fill_value or 0
            absent = np.array([(pixels[..., channel] == fill).all() for channel in range(3)])
            if absent.any() and self._shows_tissue(level, rows, columns):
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
