"""Operations on boolean masks. Sizes are in pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

_LARGEST_DISC = 11  # beyond this, a distance transform is faster than a structuring element


def _morph(mask: np.ndarray, operation: int, side: int) -> np.ndarray:
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return cv2.morphologyEx(mask.view(np.uint8), operation, kernel).view(bool)


def opened(mask: np.ndarray, side: int) -> np.ndarray:
    """Remove whatever is thinner than a disc of this diameter."""
    return _morph(mask, cv2.MORPH_OPEN, side)


def closed(mask: np.ndarray, side: int) -> np.ndarray:
    """Fill gaps that are thinner than a disc of this diameter."""
    return _morph(mask, cv2.MORPH_CLOSE, side)


def distance_to(mask: np.ndarray) -> np.ndarray:
    """Measure how far each pixel is from the mask."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


def dilated(mask: np.ndarray, radius: float) -> np.ndarray:
    """Add a margin."""
    side = 2 * round(radius) + 1
    if side <= _LARGEST_DISC or not mask.any():
        return _morph(mask, cv2.MORPH_DILATE, min(side, _LARGEST_DISC))
    return distance_to(mask) <= radius


def resized(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample a mask of booleans or bytes to another height and width."""
    bytes_ = cv2.resize(mask.view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return bytes_.view(mask.dtype)


def without_specks(mask: np.ndarray, area: float) -> np.ndarray:
    """Remove connected components under an area."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    return mask & (stats[:, cv2.CC_STAT_AREA] >= area)[labels]


def without_holes(mask: np.ndarray, area: float) -> np.ndarray:
    """Fill holes under an area."""
    return ~without_specks(~mask, area)


def grown(seeds: np.ndarray, into: np.ndarray, reach: float) -> np.ndarray:
    """Add what is connected to the seeds through the mask `into`, up to a distance from them."""
    if not seeds.any():
        return seeds
    count, labels = cv2.connectedComponents((seeds | into & dilated(seeds, reach)).view(np.uint8))
    return (np.bincount(labels[seeds], minlength=count) > 0)[labels]


@dataclass(frozen=True)
class Component:
    """One connected part of a mask: its `pixels` within a `window` of the image."""

    window: tuple[slice, slice]
    pixels: np.ndarray
    area: int
    borders: int  # how many of the image's four it touches

    def of(self, image: np.ndarray) -> np.ndarray:
        """Give an image's values at its pixels."""
        return image[self.window][self.pixels]

    def add_to(self, mask: np.ndarray) -> None:
        mask[self.window] |= self.pixels

    @cached_property
    def depth(self) -> np.ndarray:
        """How far inside it each pixel of the window is."""
        return distance_to(~np.pad(self.pixels, 1))[1:-1, 1:-1]

    @cached_property
    def width(self) -> float:
        """The diameter of the largest disc that fits in it."""
        return 2 * float(self.depth.max())

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The sides of the smallest rectangle, at any angle, that holds it."""
        return cv2.minAreaRect(cv2.findNonZero(self.pixels.view(np.uint8)))[1]

    @property
    def elongation(self) -> float:
        """Its length over its width, along any bends."""
        return self.area / self.width**2

    @cached_property
    def evenness(self) -> float:
        """Its mean width over its greatest: near 1 for a pen stroke, and low for a ragged shape."""
        outlines = cv2.findContours(
            self.pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )[0]
        perimeter = sum(cv2.arcLength(outline, True) for outline in outlines)
        return 2 * self.area / max(perimeter, 1) / self.width


def components(mask: np.ndarray, min_area: float, margin: int = 0) -> Iterator[Component]:
    """Yield the connected components of at least an area, each with a margin in its window."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for label in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= min_area) + 1:
        x, y, width, height, area = stats[label].tolist()
        window = (
            slice(max(0, y - margin), y + height + margin),
            slice(max(0, x - margin), x + width + margin),
        )
        borders = [x, y, len(mask) - y - height, mask.shape[1] - x - width].count(0)
        yield Component(window, labels[window] == label, area, borders)
