"""Finding straight, narrow bands that are denser than the tissue along both of their sides."""

import cv2
import numpy as np

from coverslip.slides.quality.morphology import resized
from coverslip.slides.quality.overview import Overview

_WIDTHS_UM = (32, 45, 64, 90, 128, 180, 256, 360)
_SHORTEST_UM = 240
_WIDTH_PX, _DIRECTIONS = 3, 16
_LEVELS = 50  # of a byte, for a factor of e in density
_DENSER = round(_LEVELS * np.log(1.25))


def _shifted(image: np.ndarray, offset: complex) -> np.ndarray:
    """Move an image. What comes in from beyond its border is as dense as can be."""
    move = np.array([[1, 0, round(offset.real)], [0, 1, round(offset.imag)]], float)
    return cv2.warpAffine(image, move, image.shape[::-1], None, cv2.INTER_NEAREST, 0, 255)


def _line(direction: complex, length: int) -> np.ndarray:
    middle, end = length // 2, direction * (length // 2)
    ends = [(middle + k * round(end.real), middle + k * round(end.imag)) for k in (-1, 1)]
    return cv2.line(np.zeros((2 * middle + 1,) * 2, np.uint8), *ends, 1)


def _ridges_of_one_width(level: np.ndarray, length: int) -> np.ndarray:
    """Search an image of density's logarithm, in which glass is 0."""
    # Glass is no flank, since a dense band at the edge is as likely epidermis or a node's cortex.
    found, flank = np.zeros_like(level), np.where(level > 0, level, np.uint8(255))
    for direction in np.exp(1j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS):
        across = 1j * direction * _WIDTH_PX
        sides = cv2.max(_shifted(flank, across), _shifted(flank, -across))
        denser = cv2.subtract(level, sides) > _DENSER
        found |= cv2.morphologyEx(denser.view(np.uint8), cv2.MORPH_OPEN, _line(direction, length))
    return cv2.dilate(found, None) > 0


def find_ridges(view: Overview, tissue: np.ndarray) -> np.ndarray:
    """Search each width and direction. Unlike a threshold, this follows a band over any tissue."""
    found = view.empty()
    for width_um in _WIDTHS_UM:
        shrink = view.mpp * _WIDTH_PX / width_um
        size = [round(side * shrink) for side in view.shape[::-1]]
        if shrink > 1 or min(size) < 4 * _WIDTH_PX:
            continue
        density, share = (
            cv2.resize(each, size, interpolation=cv2.INTER_AREA)
            for each in (view.density, tissue.view(np.uint8) * 255)
        )
        smooth = cv2.GaussianBlur(density, (3, 3), 0.7).clip(0.11, 4)
        level = (_LEVELS * np.log(smooth / 0.1)).astype(np.uint8)
        length = round(_WIDTH_PX * max(4, _SHORTEST_UM / width_um))
        found |= resized(_ridges_of_one_width(level * (share > 230), length), view.shape)
    return found & tissue
