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


class Source(ABC):
    """Raw access to one slide. `properties` uses OpenSlide's names."""

    levels: list[Level]
    properties: Mapping[str, str]
    profile: ImageCms.ImageCmsProfile | None = None

    @abstractmethod
    def read_block(self, level: int, column: int, row: int) -> Image.Image | None:
        """Read a whole block as RGBA, transparent outside the image; None if it is damaged."""

    def block(self, level: int, column: int, row: int, shrink: int) -> np.ndarray | None:
        """Read a block as RGB over white, `shrink` times smaller; None if it is damaged."""
        rgba = self.read_block(level, column, row)
        if rgba is None:
            return None
        white = Image.new("RGB", rgba.size, "white")
        white.paste(rgba, mask=rgba)
        size = (rgba.width // shrink, rgba.height // shrink)
        return cv2.resize(np.asarray(white), size, interpolation=cv2.INTER_AREA)

    def close(self) -> None:  # noqa: B027
        """Release any open files."""
