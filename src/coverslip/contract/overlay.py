"""What a method draws over a slide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import entr

from coverslip.contract.slide_input import SlideInput
from coverslip.features.bags import read_grid
from coverslip.reports.overlays import heatmap, side_by_side
from coverslip.reports.sections import Figure
from coverslip.slides.source import Grid


@dataclass(frozen=True)
class Overlay:
    """What to draw over one slide, and to export to QuPath.

    `tiles` holds named values from 0 to 1 for the tiles of `grid`, or else of the slide's bag.
    `objects` holds shapes by QuPath's object type, and `pictures` finished RGB images by name.
    """

    tiles: Mapping[str, np.ndarray] = field(default_factory=dict)
    grid: Grid | None = None
    objects: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)


def is_flat(attention: np.ndarray) -> bool:
    """Tell whether attention is in effect spread over 90% of the tiles, and explains nothing."""
    return bool(np.exp(entr(attention).sum()) > 0.9 * len(attention))


def by_slide(values: Mapping[str, np.ndarray], slides: Sequence[SlideInput]) -> list[Overlay]:
    """Divide values for the tiles of some slides' bags, laid end to end, into an overlay each.

    Flat `attention` is left out.
    """
    values = {name: v for name, v in values.items() if name != "attention" or not is_flat(v)}
    ends = np.cumsum([slide.job.tiles for slide in slides])
    return [
        Overlay({name: value[end - slide.job.tiles : end] for name, value in values.items()})
        for slide, end in zip(slides, ends, strict=True)
    ]


def grid_of(slide: SlideInput, overlay: Overlay) -> Grid:
    """The tiles that an overlay's values belong to."""
    if overlay.grid:
        return overlay.grid
    if slide.backdrop:
        return slide.backdrop.grid
    return read_grid(slide.bag, slide.job.file) if slide.bag else slide.plan


def pictures_of(slide: SlideInput, overlay: Overlay) -> dict[str, np.ndarray]:
    """A heatmap of each tile value, and the overlay's own pictures."""
    picture, grid = slide.thumbnail, grid_of(slide, overlay)
    drawn = {name: heatmap(picture, grid, name, value) for name, value in overlay.tiles.items()}
    return drawn | dict(overlay.pictures)


def slide_figure(slide: SlideInput, overlay: Overlay) -> Figure:
    """The slide beside its overlay's pictures."""
    plain = [] if slide.thumbnail is None else [slide.thumbnail]
    caption = ", ".join(filter(None, [f"Slide {slide.id}", slide.backdrop_fault]))
    return Figure(side_by_side([*plain, *pictures_of(slide, overlay).values()]), caption)
