"""A slide at low power, as optical density against its own glass."""

import math
from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np

from coverslip.slides.quality.morphology import dilated, opened

MASK_MPP = 8.0
_CLEAR_GLASS, _YELLOWED = 243, 20  # in levels of a byte; the second is red less blue


def _is_yellowed(pixels: np.ndarray) -> np.ndarray:
    """Find the colour of old mountant, which absorbs blue and, unlike DAB, little green."""
    red, green, blue = pixels.astype(int).T
    return (red > 190) & (green > blue + 6) & (red - blue <= 80) & (red - green < green - blue)


def _glass_colour(rgb: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """Estimate the colour of glass: the brightest smooth area, except a scanner's white fill."""
    stride = max(1, round(np.sqrt(roughness.size / 250_000)))
    pixels = rgb[::stride, ::stride].reshape(-1, 3)
    smooth = roughness[::stride, ::stride].ravel() <= 4
    darkest = pixels.min(axis=1)
    filled = darkest >= 253
    pale = (darkest > 170) & (np.ptp(pixels, axis=1) <= 25) | _is_yellowed(pixels)
    clear = pixels[smooth & ~filled & pale]
    if len(clear) < 0.01 * len(pixels):
        return np.full(3, 255.0)
    brightness = clear.sum(axis=1)
    glass = np.median(clear[brightness >= np.percentile(brightness, 97) - 9], axis=0)
    # Beside true white, an area of any other tint is pale tissue and the white is the glass.
    tinted = np.ptp(glass) > 8 and not _is_yellowed(glass)
    return np.full(3, 255.0) if filled.mean() > 0.01 and tinted else glass


class Overview:
    """An RGB image of a whole slide, near `MASK_MPP`.

    Attributes:
        mpp: Microns per pixel.
        glass: The colour of its glass.
        roughness: The range of grey levels among each pixel and its neighbours.
        red: The optical density (natural logarithm) in the red channel; `green`, `blue` likewise.
        density: The mean of the three.
        least: The least of the three, which only something grey or very dense raises far.
        chroma: The greatest of the three less the least.
    """

    def __init__(self, rgb: np.ndarray, mpp: float) -> None:
        self.rgb, self.mpp, self.shape = rgb, mpp, rgb.shape[:2]
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        self.roughness = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        levels, self.glass = np.arange(256).clip(1), _glass_colour(rgb, self.roughness)
        self.red, self.green, self.blue = self.channels = [
            cv2.LUT(channel, np.log(level / levels).astype(np.float32))
            for channel, level in zip(cv2.split(rgb), self.glass, strict=True)
        ]
        self.density = (self.red + self.green + self.blue) / 3
        self.least = np.minimum(np.minimum(self.red, self.green), self.blue)
        self.chroma = np.maximum(np.maximum(self.red, self.green), self.blue) - self.least

    def within(self, most_pixels: int) -> Overview:
        """Shrink it by a whole factor, if it has more pixels than this."""
        if (factor := math.ceil(math.sqrt(self.density.size / most_pixels))) == 1:
            return self
        size = [max(1, round(side / factor)) for side in self.shape[::-1]]
        return Overview(cv2.resize(self.rgb, size, interpolation=cv2.INTER_AREA), self.mpp * factor)

    def pixels(self, microns: float) -> float:
        return microns / self.mpp

    def area(self, square_microns: float) -> float:
        return square_microns / self.mpp**2

    def white_balance(self) -> np.ndarray | None:
        """Give the factor for each channel that clears yellowed glass; None if it is clear."""
        if not _is_yellowed(self.glass) or np.ptp(self.glass) < _YELLOWED:
            return None
        return max(_CLEAR_GLASS, self.glass.max()) / self.glass

    def empty(self) -> np.ndarray:
        return np.zeros(self.shape, bool)

    @cached_property
    def stained(self) -> np.ndarray:
        """Where there is colour. Smooth, pale yellow is not a stain but a patch of old mountant."""
        yellowed = (self.green < 0.5 * self.blue) & (self.red < 0.1) & (self.roughness <= 6)
        return (self.density > 0.04) & (self.chroma > 0.022 + 0.1 * self.density) & ~yellowed

    @cached_property
    def eosin(self) -> np.ndarray:
        """Where the colour is pink or purple."""
        return (self.green > 1.3 * self.red + 0.03) & (self.green > 1.1 * self.blue)

    @cached_property
    def _strong(self) -> np.ndarray:
        """Where there is plenty of stain, leaving out what may be green, blue or black ink."""
        ink = (self.green < self.red - 0.12) | (self.least > 0.6) & (
            self.chroma < 0.45 * self.density
        )
        return self.stained & (self.density > 0.2) & ~dilated(opened(ink, 5), 15)

    def holds_eosin(self, where: Callable[[np.ndarray], np.ndarray] = np.asarray) -> bool:
        """Tell whether much of a part's stain is eosin. `where` picks the part from an image."""
        strong = where(self._strong)
        return bool(np.count_nonzero(strong & where(self.eosin)) > 0.35 * np.count_nonzero(strong))

    @cached_property
    def is_h_and_e(self) -> bool:
        """Whether the slide as a whole holds eosin, which IHC lacks."""
        return self.holds_eosin()
