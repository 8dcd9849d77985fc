"""The interface of a slide format: pyramid levels, each stored as a grid of blocks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageCms

from coverslip.core.errors import CoverslipError


class SlideError(CoverslipError):
    """One slide cannot be used; others can go on."""


class Box(NamedTuple):
    """A rectangle in level-0 pixels."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Grid:
    """Tile corners (n, 2) and their side in level-0 pixels, within a slide's scanned area."""

    coords: np.ndarray
    size0: int
    bounds: Box


@dataclass(frozen=True)
class Level:
    """One image of a pyramid, in its own pixels."""

    width: int
    height: int
    block_width: int = 512
    block_height: int = 512

    @property
    def columns(self) -> int:
        return -(-self.width // self.block_width)

    @property
    def rows(self) -> int:
        return -(-self.height // self.block_height)


def block_side(stored: int) -> int:
    """Choose a block's side: that of the file's own tiles, if it is practical."""
    return stored if 64 <= stored <= 2048 and stored % 8 == 0 else 512


def mpp_properties(x: float | None, y: float | None) -> dict[str, str]:
    """Express a pixel's width and height in microns, where known, as `Source.properties`."""
    return {f"openslide.mpp-{axis}": str(size) for axis, size in (("x", x), ("y", y)) if size}


class Source(ABC):
    """Raw access to one slide. Blocks may be read from several threads at once.

    Attributes:
        levels: The pyramid, finest first. A block's sides are multiples of 8.
        properties: The header, under OpenSlide's names.
        profile: The scanner's colour profile.
        notes: Each choice made in reading the file that its user should know of.
    """

    levels: list[Level]
    properties: Mapping[str, str]
    profile: ImageCms.ImageCmsProfile | None = None
    notes: tuple[str, ...] = ()

    @abstractmethod
    def read_block(self, level: int, column: int, row: int) -> Image.Image | np.ndarray | None:
        """Read a block; None if it is damaged.

        Give an RGBA image or RGB pixels. Either may stop at the level's edge.
        """

    def block(self, level: int, column: int, row: int, shrink: int) -> np.ndarray | None:
        """Read a whole block as RGB over white, `shrink` times smaller; None if it is damaged."""
        pixels, size = self.read_block(level, column, row), self.levels[level]
        if pixels is None:
            return None
        if isinstance(pixels, Image.Image):
            white = Image.new("RGB", pixels.size, "white")
            white.paste(pixels, mask=pixels)
            pixels = np.asarray(white)
        below, beside = size.block_height - pixels.shape[0], size.block_width - pixels.shape[1]
        if below or beside:
            pixels = np.pad(pixels, [(0, below), (0, beside), (0, 0)], constant_values=255)
        smaller = (size.block_width // shrink, size.block_height // shrink)
        return cv2.resize(pixels, smaller, interpolation=cv2.INTER_AREA)

    def close(self) -> None:  # noqa: B027
        """Release any open files."""
