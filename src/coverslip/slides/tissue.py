"""Tissue and pen masks from an overview.

Thresholds are fixed optical densities against the slide's own glass. An adaptive threshold such
as Otsu's splits a slide into its strong and its pale tissue, and so loses negative IHC.
"""

from dataclasses import dataclass

import cv2
import numpy as np

MASK_MPP = 8.0
_SPECK_UM2 = 2_000
_HOLE_UM2 = 10_000


@dataclass(frozen=True)
class Masks:
    """Boolean masks, the size of the overview."""

    tissue: np.ndarray
    ink: np.ndarray


def _morph(mask: np.ndarray, operation: int, side: int) -> np.ndarray:
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return cv2.morphologyEx(mask.view(np.uint8), operation, kernel).view(bool)


def _remove_small_objects(mask: np.ndarray, area_px: float) -> np.ndarray:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    return mask & (stats[:, cv2.CC_STAT_AREA] >= area_px)[labels]


def _glass_colour(rgb: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """Estimate the colour of glass: the brightest smooth area, except a scanner's white fill."""
    stride = max(1, round(np.sqrt(roughness.size / 250_000)))
    pixels = rgb[::stride, ::stride].reshape(-1, 3)
    smooth = roughness[::stride, ::stride].ravel() <= 4
    darkest = pixels.min(axis=1)
    filled = darkest >= 253
    clear = pixels[smooth & ~filled & (darkest > 170) & (np.ptp(pixels, axis=1) <= 25)]
    if len(clear) < 0.01 * len(pixels):
        return np.full(3, 255.0)
    brightness = clear.sum(axis=1)
    glass = np.median(clear[brightness >= np.percentile(brightness, 97) - 9], axis=0)
    # Beside true white, a tinted area is pale tissue and the white is the glass.
    return np.full(3, 255.0) if filled.mean() > 0.01 and np.ptp(glass) > 8 else glass


def _pen(red: np.ndarray, green: np.ndarray, blue: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    """Find pen marks: optical densities that no mixture of haematoxylin, eosin and DAB gives."""
    green_pen = (green < red - 0.12) & (green < blue + 0.25 * (red - blue))
    blue_pen = (red > 0.5) & (blue < 0.26 * red) & (green < 1.05 * red)
    navy_pen = (red > 1.9) & (green < red) & (blue < 0.5 * red)
    black_pen = (np.minimum(np.minimum(red, green), blue) > 1.1) & (chroma < 0.22 * green)
    return _morph(green_pen | blue_pen | navy_pen | black_pen, cv2.MORPH_OPEN, 3)


def find_tissue(rgb: np.ndarray, mpp: float) -> Masks:
    """Separate tissue from glass, shadows, pen and holes, in an overview near `MASK_MPP`."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    roughness = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    levels = np.arange(256).clip(1)
    red, green, blue = (
        cv2.LUT(channel, np.log(glass / levels).astype(np.float32))
        for channel, glass in zip(cv2.split(rgb), _glass_colour(rgb, roughness), strict=True)
    )
    density = (red + green + blue) / 3
    chroma = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    ink = _pen(red, green, blue, chroma)
    outside_ink = ~_morph(ink, cv2.MORPH_DILATE, 5)
    stained = (density > 0.04) & (chroma > 0.022 + 0.1 * density)
    # DAB over haematoxylin can be as grey as a shadow, but a shadow is smooth.
    textured = _morph((density > 0.1) & (roughness > 16) & outside_ink, cv2.MORPH_OPEN, 7)
    tissue = _morph((stained | textured) & outside_ink, cv2.MORPH_CLOSE, 3)
    tissue = ~_remove_small_objects(~tissue, _HOLE_UM2 / mpp**2) & outside_ink
    return Masks(_remove_small_objects(tissue, _SPECK_UM2 / mpp**2), ink)
