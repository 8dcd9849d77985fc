"""Pictures of slides with masks or tile values over them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import shapely

from coverslip.core.files import atomic
from coverslip.slides.qupath import PALETTE
from coverslip.slides.shapes import polygons
from coverslip.slides.source import Grid
from coverslip.slides.tiling import TilePlan

_BLANK_PX = 768
_LEGEND_PX = 40


def tinted(picture: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Blend colours for values from 0 to 1 over the greyed picture. NaN leaves it as it is."""
    levels = np.rint(255 * np.nan_to_num(values).clip(0, 1)).astype(np.uint8)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    blend = 0.65 * colours + 0.35 * picture.mean(axis=2, keepdims=True)
    return np.where(np.isnan(values)[..., None], picture, blend).astype(np.uint8)


def signed(values: np.ndarray) -> np.ndarray:
    """Colour values on a symmetric scale: red above 0, green at 0 and blue below."""
    scaled = values / (np.quantile(np.abs(values), 0.995) + 1e-30)
    anchors = np.array([(20, 40, 220), (150, 215, 160), (225, 20, 20)]).T
    return np.stack([np.interp(scaled, (-1, 0, 1), channel) for channel in anchors], -1).astype(
        np.uint8
    )


def _boxes(grid: Grid, shape: tuple[int, ...]) -> list[list[int]]:
    """Return each tile's left, top, right and bottom in a picture of the scanned area."""
    scale = np.array([shape[1] / grid.bounds.width, shape[0] / grid.bounds.height])
    corners = grid.coords - grid.bounds[:2]
    low = np.rint(corners * scale).astype(int).clip(0)
    high = np.maximum(low + 1, np.rint((corners + grid.size0) * scale).astype(int))
    return np.hstack([low, high]).tolist()


def rasterise(grid: Grid, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Draw tile values as an image: their mean where tiles overlap, and NaN where none lie."""
    total, count = np.zeros((2, *shape[:2]))
    for (left, top, right, bottom), value in zip(_boxes(grid, shape), values, strict=True):
        total[top:bottom, left:right] += value
        count[top:bottom, left:right] += 1
    return np.divide(total, count, out=np.full(total.shape, np.nan), where=count > 0)


def _legend(width: int, title: str) -> np.ndarray:
    strip = np.full((_LEGEND_PX, width, 3), 255, np.uint8)
    ramp = np.tile(np.linspace(0, 1, width), (10, 1))
    strip[2:12] = tinted(np.full((10, width, 3), 200, np.uint8), ramp)
    cv2.putText(
        strip,
        title,
        (2, 33),
        cv2.FONT_HERSHEY_SIMPLEX,
        min(0.7, width / 480),
        (40, 40, 40),
        1,
        cv2.LINE_AA,
    )
    return strip


def heatmap(picture: np.ndarray | None, grid: Grid, name: str, values: np.ndarray) -> np.ndarray:
    """Draw values from 0 to 1 over a picture of the scanned area, with a legend below it.

    Attention is scaled from 0 to twice the uniform value, or to its 99th percentile if that is
    more, so that nearly uniform attention looks uniform.
    """
    if picture is None:
        scale = _BLANK_PX / max(grid.bounds[2:])
        height, width = (max(1, round(side * scale)) for side in grid.bounds[:1:-1])
        picture = np.full((height, width, 3), 255, np.uint8)
    title = f"{name.replace('_', ' ')}: 0 to 1"
    if name == "attention":
        values = values / values.mean()
        top = max(2.0, float(np.quantile(values, 0.99)))
        values, title = values / top, f"attention: 0 to {top:.1f} x even"
    drawn = tinted(picture, rasterise(grid, values, picture.shape))
    return np.vstack([drawn, _legend(drawn.shape[1], title)])


def _colour(kinds: np.ndarray) -> np.ndarray:
    return np.array(PALETTE, np.uint8)[kinds.astype(int) % len(PALETTE)]


def with_key(
    picture: np.ndarray, names: Sequence[str], colours: np.ndarray | None = None
) -> np.ndarray:
    """Add a key to some colours below a picture: by default, to the palette's."""
    colours = _colour(np.arange(len(names))) if colours is None else colours
    font, width, places, x, y = cv2.FONT_HERSHEY_SIMPLEX, picture.shape[1], [], 4, 20
    for name in names:
        span = 34 + cv2.getTextSize(name, font, 0.55, 1)[0][0]
        x, y = (4, y + 24) if x + span > width and x > 4 else (x, y)
        places.append((x, y))
        x += span
    strip = np.full((y + 10, width, 3), 255, np.uint8)
    for name, (x, y), colour in zip(names, places, colours, strict=True):
        strip[y - 13 : y + 1, x : x + 14] = colour
        cv2.putText(strip, name, (x + 19, y), font, 0.55, (40, 40, 40), 1, cv2.LINE_AA)
    return np.vstack([picture, strip])


def class_map(
    picture: np.ndarray, grid: Grid, kinds: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    """Colour each tile of the scanned area by its class, skipping negative class indices."""
    drawn = picture.copy()
    for (left, top, right, bottom), kind in zip(_boxes(grid, picture.shape), kinds, strict=True):
        if kind >= 0:
            under = picture[top:bottom, left:right].mean(axis=2, keepdims=True)
            drawn[top:bottom, left:right] = 0.5 * under + 0.5 * _colour(np.array(kind))
    return with_key(drawn, names)


def _dots(picture: np.ndarray, xy: np.ndarray, kinds: np.ndarray, radius: int) -> np.ndarray:
    drawn, colours = picture.copy(), _colour(kinds)
    x, y = xy.astype(int).T
    for down, across in np.ndindex(2 * radius + 1, 2 * radius + 1):
        if np.hypot(down - radius, across - radius) <= radius + 0.5:
            rows = (y + down - radius).clip(0, len(drawn) - 1)
            drawn[rows, (x + across - radius).clip(0, drawn.shape[1] - 1)] = colours
    return drawn


def cell_map(plan: TilePlan, xy: np.ndarray, kinds: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Draw a dot for each cell, given in level-0 pixels, on a pale picture of the slide."""
    scale = plan.thumbnail.shape[1] / plan.bounds.width
    pale = np.repeat(170 + plan.thumbnail.mean(axis=2, keepdims=True) / 3, 3, axis=2).astype(
        np.uint8
    )
    radius = min(4, round(3 * scale / plan.slide_mpp))
    return with_key(_dots(pale, (xy - plan.bounds[:2]) * scale, kinds, radius), names)


def outlined(plan: TilePlan, shapes: pd.DataFrame, labels: Sequence[str]) -> np.ndarray:
    """Outline shapes by label on a pale picture of the slide, and write any names."""
    picture = cv2.addWeighted(plan.thumbnail, 0.5, plan.thumbnail, 0, 127)
    scale = plan.thumbnail.shape[1] / plan.bounds.width
    for shape, label, name in shapes[["shape", "label", "name"]].to_numpy():
        rings = [
            np.rint((shapely.get_coordinates(ring) - plan.bounds[:2]) * scale).astype(np.int32)
            for ring in shapely.get_rings(polygons(shape))
        ]
        cv2.polylines(picture, rings, True, PALETTE[labels.index(label)], 2, cv2.LINE_AA)
        if name and rings:
            place = (rings[0].mean(axis=0).astype(int) - (25, 0)).tolist()
            cv2.putText(
                picture, name, place, cv2.FONT_HERSHEY_SIMPLEX, 0.6, (20, 20, 20), 1, cv2.LINE_AA
            )
    return with_key(picture, labels)


def dotted(
    tile: np.ndarray, xy: np.ndarray, kinds: np.ndarray, names: Sequence[str]
) -> list[np.ndarray]:
    """Return an enlarged tile, and a copy with a dot on each cell."""
    zoom = 460 / len(tile)
    large = cv2.resize(tile, (460, 460), interpolation=cv2.INTER_CUBIC)
    pale = cv2.addWeighted(large, 0.55, large, 0, 115)
    return [large, with_key(_dots(pale, xy * zoom, kinds, 4), names)]


def side_by_side(panels: list[np.ndarray]) -> np.ndarray:
    """Join pictures in a row, with their tops aligned."""
    height = max(len(panel) for panel in panels)
    margins = [((0, height - len(panel)), (0, 8), (0, 0)) for panel in panels]
    return np.hstack(
        [np.pad(p, m, constant_values=255) for p, m in zip(panels, margins, strict=True)]
    )


def gallery(rows: Iterable[Iterable[np.ndarray]], side: int) -> np.ndarray:
    """Arrange rows of equally many tiles in a grid, each tile `side` pixels wide."""
    strips = [
        side_by_side([cv2.resize(t, (side, side), interpolation=cv2.INTER_CUBIC) for t in row])
        for row in rows
    ]
    return np.vstack([np.pad(s, ((0, 6), (0, 0), (0, 0)), constant_values=255) for s in strips])


def write_png(path: Path, picture: np.ndarray) -> None:
    """Write an RGB picture."""
    with atomic(path) as scratch:
        scratch.write_bytes(cv2.imencode(".png", picture[..., ::-1])[1].tobytes())
