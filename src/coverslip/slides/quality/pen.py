"""Finding pen marks.

Green, blue and yellow ink have colours that no stain gives. Black and red ink have the colours of
dense DAB and of blood, so they count only where they are smooth or shaped like a stroke.
"""

from collections.abc import Callable

import numpy as np

from coverslip.slides.quality.morphology import (
    Component,
    closed,
    components,
    dilated,
    grown,
    opened,
    without_holes,
)
from coverslip.slides.quality.overview import Overview

_SMALLEST_MARK_UM2 = 6_000
_SHORTEST_STROKE_UM = 400
_AROUND_PX = 12
_NARROWEST_CORE_UM = 350  # of a needle biopsy, which is shaped like a stroke
_BRIDGE_UM = 500  # how far a mark is followed over tissue that hides its colour
_HALO_UM = 80  # ink lies above the plane of focus, so it fades out over this distance


def _is_long(mark: Component, view: Overview) -> bool:
    return mark.area / mark.width >= view.pixels(_SHORTEST_STROKE_UM)


def _is_stroke(mark: Component, view: Overview) -> bool:
    return _is_long(mark, view) and mark.elongation >= 5 and mark.evenness >= 0.5


def _is_neat_stroke(mark: Component, view: Overview) -> bool:
    return _is_stroke(mark, view) and mark.evenness >= 0.68


def _is_stroke_or_smooth(mark: Component, view: Overview) -> bool:
    inner = view.roughness[mark.window][mark.depth > mark.width / 4]
    may_be_core = not view.is_h_and_e and mark.width > view.pixels(_NARROWEST_CORE_UM)
    around = view.density[mark.window][dilated(mark.pixels, _AROUND_PX) & ~mark.pixels]
    on_glass = not around.size or np.mean(around < 0.2) > 0.1  # within tissue, it may be blood
    smooth = mark.width >= 5 and bool(on_glass and np.median(inner) <= 5)
    return smooth or (_is_stroke(mark, view) and not may_be_core)


def _marks(
    colour: np.ndarray,
    view: Overview,
    is_ink: Callable[[Component, Overview], bool] = _is_stroke_or_smooth,
) -> np.ndarray:
    """Keep those areas of a colour that have the shape or the texture of ink."""
    found = view.empty()
    if (broad := opened(colour, 3)).any():
        solid = without_holes(closed(broad, 5), 100)
        for mark in components(solid, max(20, view.area(_SMALLEST_MARK_UM2)), _AROUND_PX):
            if is_ink(mark, view):
                mark.add_to(found)
    return found


def _unlike_any_stain(view: Overview) -> np.ndarray:
    """Find optical densities that no mixture of haematoxylin, eosin and DAB gives."""
    red, green, blue = view.channels
    green_pen = (green < red - 0.12) & (green < blue + 0.25 * (red - blue))
    blue_pen = (red > 0.5) & (blue < 0.26 * red) & (green < 1.05 * red)
    navy_pen = (red > 1.9) & (green < red) & (blue < 0.5 * red)
    yellow_pen = (blue > 0.7) & (green < 0.38 * blue) & (red < 0.12 * blue)
    ink = opened(green_pen | blue_pen | navy_pen | yellow_pen, 3)
    if not view.is_h_and_e:  # where haematoxylin alone could pass for faint blue ink
        return ink
    # Over eosin, green and blue ink are darker and greyer.
    ink = grown(ink, opened((red > 0.6) & (red > 0.9 * green), 3), view.pixels(_BRIDGE_UM))
    faint = (red > green + 0.03) & (red > 0.12) | (view.least > 0.5) & (red > 0.8 * green)
    return grown(ink, faint, view.pixels(_HALO_UM))


def black_marks(view: Overview) -> np.ndarray:
    """Find black and grey marks: pen, and the shadow of a coverslip's edge."""
    grey = view.chroma < 0.36 * view.density
    seeds = _marks(grey & (view.density > 0.7) | (view.least > 1.9), view)
    greyish = view.chroma < 0.47 * view.density
    if view.is_h_and_e:  # whose only dark pigment, melanin, is brown
        dark = (grey & (view.density > 0.8) | greyish & (view.least > 1.6)) & (
            view.green > 0.97 * view.blue
        )
        seeds |= opened(dark | (view.least > 2.2), 3) | _marks(grey & (view.density > 0.4), view)
        seeds = grown(seeds, opened(greyish & (view.density > 0.6), 3), view.pixels(_BRIDGE_UM))
    faint = greyish & (view.density > 0.3) | (view.least > 1.3)
    return grown(seeds, faint, view.pixels(_HALO_UM))


def _red_marks(view: Overview) -> np.ndarray:
    """Find red pen. On glass it lets more red through than blood does; over tissue it does not."""
    red, green, blue = view.channels
    reddish = (red < 0.3 * green) & (blue > 0.62 * green)
    vivid = reddish & (green > 1.35)
    pure = red < 0.12 * green
    seeds = _marks(vivid & pure, view) | _marks(vivid, view, _is_neat_stroke)
    if not seeds.any():
        return seeds
    # A slide with red pen on it has fainter strokes too, and darker ones where the ink pooled.
    seeds |= opened(reddish & (red < 0.2 * green) & (green > 0.7), 3)
    faint = reddish & (green > 0.25) | (view.roughness <= 8) & (view.density > 1)
    return grown(seeds, faint, view.pixels(_BRIDGE_UM))


def _other_strokes(view: Overview) -> np.ndarray:
    """Find orange strokes, and those of any colour that show no tissue through them.

    A broad, opaque one could be a needle core, so it is left to the test of focus.
    """

    def is_fine_stroke(mark: Component, view: Overview) -> bool:
        fine = mark.width < view.pixels(_NARROWEST_CORE_UM) - 4
        return fine and _is_long(mark, view) and mark.elongation >= 3.5 and mark.evenness >= 0.55

    orange = (view.blue > 1.9) & (view.blue > 1.2 * view.green) & (view.red < 0.3 * view.blue)
    flat = (view.roughness <= 8) & (view.density > 0.8)
    return _marks(orange, view, _is_stroke) | dilated(_marks(flat, view, is_fine_stroke), 1)


def coloured_marks(view: Overview) -> np.ndarray:
    """Find pen of every colour but black."""
    return _unlike_any_stain(view) | _red_marks(view) | _other_strokes(view)
