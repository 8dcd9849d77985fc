"""Drawing stained tissue. Shapes are given in microns, so one scene renders at any pixel size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely

from coverslip.slides.shapes import polygons

_HAEMATOXYLIN, _EOSIN = np.array([0.65, 0.70, 0.29]), np.array([0.07, 0.99, 0.11])
_SWATCH_UM = 400.0
_SUBPIXEL = 4  # bits of a pixel in OpenCV's drawing coordinates


@dataclass(frozen=True)
class Stain:
    """How strongly one laboratory stains, how bright its scanner's glass is, and its DAB."""

    haematoxylin: float = 1.0
    eosin: float = 1.0
    glass: int = 244
    dab: tuple[float, float, float] = (0.27, 0.57, 0.78)


def blob(rng: np.random.Generator, ripple: float = 0.035, points: int = 90) -> np.ndarray:
    """Make a random wavy outline (points, 2) of about unit radius."""
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    waves = [rng.uniform(0, ripple) * np.sin(k * angles + rng.uniform(0, 7)) for k in range(2, 6)]
    return (1 + 1.8 * np.sum(waves, axis=0))[:, None] * np.column_stack(
        [np.cos(angles), np.sin(angles)]
    )


def rings(area: Any) -> list[np.ndarray]:
    """Return the outer outlines of an area's polygons."""
    return [shapely.get_coordinates(part.exterior) for part in polygons(area)]


class Canvas:
    """An image of haematoxylin, eosin and DAB amounts; 100 is one unit of optical density."""

    def __init__(self, size_um: Sequence[float], mpp: float, seed: int) -> None:
        self.size_um, self.mpp, self.rng = np.array(size_um), mpp, np.random.default_rng(seed)
        self.size = [round(side / mpp) for side in size_um]
        self.amounts = np.zeros((*self.size[::-1], 3), np.uint8)

    def _subpixels(self, microns: np.ndarray, shift: float = 0) -> list[list[int]]:
        return np.rint((microns / self.mpp + shift) * 2**_SUBPIXEL).astype(int).tolist()

    def ellipses(
        self,
        centres: np.ndarray,
        axes: Sequence[float],
        stain: Sequence[float],
        rim_um: float = 0,
        arc: int = 360,
    ) -> None:
        """Draw ellipses of varied size and intensity: filled, or an `arc` of their rim."""
        count, thickness = len(centres), max(1, round(rim_um / self.mpp)) if rim_um else -1
        sizes = self._subpixels(np.array(axes) * self.rng.uniform(0.85, 1.15, (count, 2)))
        looks = zip(self.rng.uniform(0, 180, count), self.rng.uniform(0.8, 1.2, count), strict=True)
        places = self._subpixels(centres)
        for centre, size, (angle, shade) in zip(places, sizes, looks, strict=True):
            colour = [amount * shade for amount in stain]
            cv2.ellipse(
                self.amounts, centre, size, angle, 0, arc, colour, thickness, cv2.LINE_8, _SUBPIXEL
            )

    def within(self, x: float, y: float, radius: float, spacing_um: float) -> np.ndarray:
        """Sample random points in a disc."""
        count = round(np.pi * (radius / spacing_um) ** 2)
        points = (
            radius * np.sqrt(self.rng.random(count)) * np.exp(2j * np.pi * self.rng.random(count))
        )
        return np.column_stack([x + points.real, y + points.imag])

    def anywhere(self, per_mm2: float) -> np.ndarray:
        """Sample random points over the whole canvas."""
        return self.rng.random((round(per_mm2 * self.size_um.prod() / 1e6), 2)) * self.size_um

    def stroma(self, eosin: float = 1) -> None:
        """Fill the canvas with fibres and spindle cells."""
        self.amounts[:] = (10, round(32 * eosin), 0)
        self.ellipses(self.anywhere(4300), (22, 2), (12, 52 * eosin))
        self.ellipses(self.anywhere(1550), (14, 1.5), (4, 12 * eosin))
        self.ellipses(self.anywhere(860), (5, 1.6), (105, 20 * eosin))

    def mask(self, outlines: Sequence[np.ndarray]) -> np.ndarray:
        """Return a mask that is 1 inside the outlines and 0 elsewhere."""
        mask = np.zeros(self.amounts.shape[:2], np.uint8)
        for outline in outlines:
            cv2.fillPoly(mask, [np.array(self._subpixels(outline, -0.5))], 1, cv2.LINE_8, _SUBPIXEL)
        return mask

    def pave(self, area: Any, draw: Callable[[Canvas], None]) -> None:
        """Fill an area with a texture. Drawing every nucleus is slow, so a swatch is mirrored."""
        swatch = Canvas((_SWATCH_UM, _SWATCH_UM), 1.0, int(self.rng.integers(2**32)))
        draw(swatch)
        small = cv2.resize(
            swatch.amounts, None, fx=1 / self.mpp, fy=1 / self.mpp, interpolation=cv2.INTER_AREA
        )
        padding = np.array(self.amounts.shape[:2]) - small.shape[:2]
        paved = cv2.copyMakeBorder(small, 0, padding[0], 0, padding[1], cv2.BORDER_REFLECT)
        cv2.copyTo(paved, self.mask(rings(area)), self.amounts)

    def develop(self, outlines: Sequence[np.ndarray], stain: Stain) -> np.ndarray:
        """Render what lies inside the outlines as RGB pixels on glass."""
        coarse = np.rint(self.size_um[::-1] / max(1.5, self.mpp)).astype(int)
        grain = cv2.resize(self.rng.integers(80, 121, coarse, np.uint8), self.size) * self.mask(
            outlines
        )
        amounts = cv2.multiply(self.amounts, cv2.merge([grain] * 3), scale=0.01)
        mixing = np.column_stack(
            [_HAEMATOXYLIN * stain.haematoxylin, _EOSIN * stain.eosin, stain.dab]
        )
        density = cv2.transform(cv2.GaussianBlur(amounts, (0, 0), 0.6 / self.mpp), mixing)
        return cv2.LUT(density, (stain.glass * np.exp(-np.arange(256) / 70)).astype(np.uint8))
