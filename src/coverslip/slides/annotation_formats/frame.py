"""What the readers need to know of a slide, and the limit that they share."""

from dataclasses import dataclass

import numpy as np

from coverslip.slides.source import Box

MAX_VERTICES = 50_000_000


@dataclass(frozen=True)
class Frame:
    """The slide geometry needed to place shapes.

    Attributes:
        bounds: The scanned area.
        size: The width and height of level 0.
        power: The objective's magnification.
        mpp: Microns per pixel along x and y, as a viewer takes them; None if that is in doubt.
        offset_nm: From the centre of the glass to that of level 0, which Hamamatsu records.
    """

    bounds: Box
    size: tuple[int, int]
    power: float | None = None
    mpp: tuple[float, float] | None = None
    offset_nm: tuple[float, float] = (0, 0)

    def pixels(self, microns: np.ndarray) -> np.ndarray:
        """Convert distances (n, 2) along x and y to level-0 pixels."""
        if self.mpp is None:
            raise ValueError(
                "its coordinates are physical lengths, and the pixel size that its viewer used is"
                " unknown: the slide is absent, or the study overrides its header. Give"
                " coordinates in pixels, as QuPath's GeoJSON does"
            )
        return microns / self.mpp


def require_few_vertices(vertices: int) -> None:
    """Refuse a file that is past the limit."""
    if vertices > MAX_VERTICES:
        raise ValueError(f"it has over {MAX_VERTICES:,} vertices, the limit")
