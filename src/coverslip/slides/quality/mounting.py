"""Finding faults of mounting, which show as thin grey lines: coverslip edges and bubbles."""

import cv2
import numpy as np

from coverslip.slides.quality.morphology import Component, closed, components, without_specks
from coverslip.slides.quality.overview import Overview

_WIDEST_LINE_UM = 70
_SHORTEST_EDGE_UM = 1200
_SMALLEST_BUBBLE_UM = 100  # across


def grey_lines(view: Overview) -> np.ndarray:
    """Find thin lines that are grey, or that darken what lies under them in all colours alike."""
    side = max(5, round(view.pixels(_WIDEST_LINE_UM)) | 1)
    kernel = np.ones((side, side), np.uint8)
    red, green, blue = (cv2.morphologyEx(c, cv2.MORPH_TOPHAT, kernel) for c in view.channels)
    least = np.minimum(np.minimum(red, green), blue)
    alike = least > 0.55 * np.maximum(np.maximum(red, green), blue)
    raised = cv2.morphologyEx(view.least, cv2.MORPH_TOPHAT, kernel)
    grey = view.chroma < 0.3 * view.density
    return (raised > 0.06 + 0.25 * view.least) & (grey | alike & (least > 0.3))


def find_edges(view: Overview, lines: np.ndarray) -> np.ndarray:
    """Find the straight lines of a coverslip's edge or a crack, and follow them across tissue."""
    length, found = round(max(100, view.pixels(_SHORTEST_EDGE_UM))), view.empty()
    on_glass = lines & (cv2.medianBlur(view.chroma, 5) < 0.12)
    seen = without_specks(on_glass, length / 8).view(np.uint8)
    segments = cv2.HoughLinesP(seen, 1, np.pi / 720, length // 2, None, length, length // 2)
    for x0, y0, x1, y1 in () if segments is None else segments.reshape(-1, 4).tolist():
        steps = np.linspace((y0, x0), (y1, x1), 200)
        across = np.array([x1 - x0, y0 - y1]) / np.hypot(x1 - x0, y1 - y0)
        on, *beside = (
            lines[
                *np.rint(steps + k * across).astype(int).clip(0, np.array(view.shape) - 1).T
            ].mean()
            for k in (0, -8, 8)
        )
        if on > 0.5 + max(beside):  # in a textured area, any line finds some pixels
            cv2.line(found.view(np.uint8), (x0, y0), (x1, y1), 1, 3)
    return found


def is_straight(mark: Component) -> bool:
    """Tell whether a mark is a long, straight band across the scanned area."""
    return mark.borders >= 2 and max(mark.extent) > 6 * min(mark.extent)


def _rim_of(ring: Component) -> cv2.RotatedRect | None:
    """Fit an ellipse to the outer edge of a ring or an arc, if it follows most of one."""
    points = cv2.findNonZero(ring.pixels.view(np.uint8)).reshape(-1, 2)
    if len(hull := cv2.convexHull(points)) < 8:
        return None
    centre, axes, angle = ellipse = cv2.fitEllipseDirect(hull)
    if not min(axes) > 0.5 * max(axes):
        return None
    offsets = ((points - centre) @ (1, 1j)) * np.exp(-1j * np.radians(angle))
    radii = np.hypot(offsets.real / axes[0], offsets.imag / axes[1]) * 2
    on_rim = np.abs(radii - 1) * min(axes) / 2 <= 1.5 + 0.02 * min(axes)
    sectors = np.unique(np.angle(offsets[on_rim]) // (np.pi / 18))
    return ellipse if len(sectors) >= 24 and (radii < 0.7).mean() < 0.15 else None


def find_bubbles(view: Overview, lines: np.ndarray) -> np.ndarray:
    """Find round, grey rims and all that they enclose."""
    found, across = view.empty(), max(10, view.pixels(_SMALLEST_BUBBLE_UM))
    # Grey tissue can cling to a rim and hide its shape, so the darkest lines are tried alone too.
    rings = (
        ring
        for each in (lines, lines & (view.least > 0.8))
        for ring in components(closed(each, 3), 2 * across, margin=round(across))
    )
    for ring in rings:
        if (rim := _rim_of(ring)) and min(rim[1]) >= across:
            inside = np.zeros_like(ring.pixels)
            cv2.ellipse(inside.view(np.uint8), rim, 1, -1)
            found[ring.window] |= inside
    return found
