"""Getting true red, green and blue from separate channels, or from YCbCr that is tagged as RGB."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from coverslip.slides.formats.sampling import Spot, blocks_at, coarse_blocks, tissue_spots
from coverslip.slides.source import SlideError, Source

_DYES = re.compile(r"dapi|hoechst|fitc|tritc|gfp|alexa|opal|texas|\b(cy\d|af\d{3})", re.IGNORECASE)
_NAMES = {"r": 0, "red": 0, "g": 1, "green": 1, "b": 2, "blue": 2}
_COLOURS = {0xFF0000: 0, 0x00FF00: 1, 0x0000FF: 2}
_ONLY_BRIGHTFIELD = "Coverslip reads brightfield slides; if it is one, export it as 8-bit RGB."
_CORNERS = [(0.0, 0.0), (0.999, 0.0), (0.0, 0.999), (0.999, 0.999)]


class Channel(NamedTuple):
    """A channel's name and its display colour, as 0xRRGGBB."""

    name: str = ""
    colour: int | None = None


def require_rgb(channels: int, dtype: object) -> None:
    """Refuse pixels that are not three 8-bit channels."""
    if channels != 3 or dtype != "uint8":
        held = f"{channels} channel{'s' * (channels != 1)} of {dtype}"
        raise SlideError(
            f"its pixels are {held}, as in fluorescence or raw camera data. {_ONLY_BRIGHTFIELD}"
        )


def rgb_order(channels: Sequence[Channel]) -> list[int]:
    """Find which of three separate channels are red, green and blue. Refuse fluorescent dyes."""
    if dyes := [channel.name for channel in channels if _DYES.search(channel.name)]:
        raise SlideError(f"its channels are fluorescence ({', '.join(dyes)}). {_ONLY_BRIGHTFIELD}")
    by_name = [_NAMES.get(channel.name.strip().lower(), -1) for channel in channels]
    by_colour = [_COLOURS.get(channel.colour or 0, -1) for channel in channels]
    places = next((p for p in (by_name, by_colour) if sorted(p) == [0, 1, 2]), [0, 1, 2])
    return [places.index(place) for place in range(3)]


def require_bright_field(source: Source) -> None:
    """Refuse three separate channels that are hardly ever bright together, as glass is."""
    bright = seen = 0
    for *_, pixels in coarse_blocks(source):
        darkest = pixels.min(axis=2)
        scanned = (darkest < 255) & pixels.any(axis=2)
        bright += int((scanned & (darkest > 100)).sum())
        seen += int(scanned.sum())
    if bright < 0.05 * seen:
        raise SlideError(f"its three channels are dark, as in fluorescence. {_ONLY_BRIGHTFIELD}")


def _holds_ycbcr(source: Source, level: int, spots: Callable[[], list[Spot]]) -> bool:
    """Tell whether a level's pixels are YCbCr: glass is near (243, 128, 128), and none is white."""
    salmon = seen = 0
    # One corner of glass settles it for nearly every slide, so the tissue is found only if needed.
    places = (lambda: _CORNERS[:1], lambda: _CORNERS[1:], spots)
    for block in chain.from_iterable(blocks_at(source, level, where()) for where in places):
        pixels = block[::4, ::4].reshape(-1, 3).astype(int)
        pixels = pixels[pixels.min(axis=1) < 255]  # pure white is the fill of unscanned areas
        if (pixels[:, 1] > 205).sum() > 0.005 * len(pixels):
            return False
        salmon += ((pixels[:, 0] > 200) & (np.abs(pixels[:, 1:] - 128).max(axis=1) <= 8)).sum()
        seen += len(pixels)
    return salmon > 0.02 * seen


class _ConvertedSource(Source):
    """Another source, with some of its levels converted from YCbCr."""

    def __init__(self, inner: Source, converted: set[int]) -> None:
        self._inner, self._converted = inner, converted
        self.levels, self.properties, self.profile = inner.levels, inner.properties, inner.profile
        self.notes = (*inner.notes, "its pixels are YCbCr though tagged as RGB, and are converted")

    def read_block(self, level: int, column: int, row: int) -> np.ndarray | None:
        stored = self._inner.block(level, column, row, 1)
        if stored is None or level not in self._converted:
            return stored
        pixels = cv2.cvtColor(stored[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
        pixels[cv2.inRange(stored, (255, 255, 255), (255, 255, 255)) > 0] = 255
        return pixels

    def close(self) -> None:
        self._inner.close()


def with_true_colour(source: Source) -> Source:
    """Convert each level that decodes to YCbCr. A converter may copy some and encode others."""
    spots = cache(lambda: tissue_spots(source))
    wrong = {level for level in range(len(source.levels)) if _holds_ycbcr(source, level, spots)}
    return _ConvertedSource(source, wrong) if wrong else source
