"""Masks: pictures of the whole of level 0, in which each value or colour is a class."""

from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from coverslip.slides.annotation_formats.frame import Frame, require_few_vertices
from coverslip.slides.formats.tiff_damage import is_cut_short
from coverslip.slides.shapes import trace

MASK_SUFFIXES = (".png", ".tif", ".tiff")
_MAX_MASK_PX = 150_000_000
_MOST_CLASSES = 32


def _is_reordered(image: Image.Image) -> bool:
    """Tell whether a palette starts with a class's colour and not black, as optimisers leave it."""
    if image.mode != "P":
        return False
    palette = np.reshape(image.getpalette() or [0, 0, 0], (-1, 3))
    used = palette[np.flatnonzero(image.histogram()[: len(palette)])]
    return bool(np.ptp(palette[0]) and not used.any(axis=1).all())


def _pixels(path: Path) -> tuple[np.ndarray, list[int]]:
    """Read a mask (height, width, channels), and its palette if it has one."""
    if path.suffix.lower() == ".png":
        with Image.open(path) as image:
            if _is_reordered(image):
                return np.asarray(image.convert("RGBA")), []
            return np.atleast_3d(np.asarray(image)), image.getpalette() or []
    with tifffile.TiffFile(path) as tiff:
        if is_cut_short(tiff):
            raise ValueError("it is cut short")
        pages = [page.aspage() for page in tiff.pages]
        pages = [page for page in pages if page.imagelength * page.imagewidth <= _MAX_MASK_PX]
        if not pages:
            raise ValueError(f"it has no level of up to {_MAX_MASK_PX:,} pixels")
        page = max(pages, key=lambda page: page.size)
        pixels = page.asarray()
        return np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else np.atleast_3d(pixels), []


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    """Make what is transparent background, unless everything is."""
    if pixels.shape[2] not in (2, 4):
        return pixels
    visible = pixels[..., -1:] > 0
    return pixels[..., :-1] * visible if visible.any() else pixels[..., :-1]


def _colour(red: int, green: int, blue: int) -> str:
    return f"#{red:02x}{green:02x}{blue:02x}"


def _by_value(value: int, channels: tuple[bool, ...], palette: list[int]) -> tuple[str, str]:
    """Name a class by its value, and also by its colour where it has one."""
    if len(rgb := palette[3 * value : 3 * value + 3] or [value * own for own in channels]) == 3:
        return str(value), _colour(*rgb)
    return str(value), ""


def _by_colour(packed: int) -> tuple[str, str]:
    """Name a class by its colour, and a pure red also by its value."""
    red, green, blue = packed.to_bytes(3)
    return _colour(red, green, blue), "" if green or blue else str(red)


def _packed(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] != 3 or pixels.dtype != np.uint8:
        raise ValueError("its channels differ, and are not 8-bit red, green and blue")
    packed = np.zeros(pixels.shape[:2], np.uint32)
    for channel in range(3):
        packed <<= 8
        packed |= pixels[..., channel]
    return packed


def read_mask(path: Path, frame: Frame) -> pd.DataFrame:
    """Outline a mask's classes. Black is background, and `alias` is a second name for a class.

    A grey mask, or one that uses its first channel alone, has values. Any other has colours.
    """
    pixels, palette = _pixels(path)
    pixels = _without_alpha(pixels)
    scale = np.array(frame.size) / pixels.shape[1::-1]
    if abs(scale[0] / scale[1] - 1) > 0.02:
        raise ValueError(
            f"a mask of {pixels.shape[1::-1]} pixels cannot span a slide of {frame.size}"
        )
    first, others = pixels[..., :1], pixels[..., 1:]
    grey = bool((others == first).all())
    coloured = not grey and bool(others.any())
    values = _packed(pixels) if coloured else first[..., 0]
    present = np.sort(pd.unique(values.ravel()))
    if len(present) > _MOST_CLASSES or (present.astype(float) % 1).any():
        raise ValueError(
            f"it has {len(present)} values, so is a picture, or is smoothed, and is not a mask of"
            " classes"
        )
    require_few_vertices(2 * int(np.count_nonzero(values[:, 1:] != values[:, :-1])))
    rows, channels = [], (True, *[grey] * others.shape[2])
    for value in map(int, present[present > 0]):
        label, alias = _by_colour(value) if coloured else _by_value(value, channels, palette)
        rows += [(shape, label, "", alias) for shape in trace(values == value, (0, 0), scale)]
    return pd.DataFrame(rows, columns=["shape", "label", "name", "alias"]).assign(painted=1.0)
