"""Labelled shapes on a slide, in level-0 pixels.

They are held as a table with `shape` (a Shapely geometry), `label`, `name`, and a numeric column
for each measurement.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely

from coverslip.core.files import atomic, require_format

FORMAT = 1
Point = Sequence[float] | np.ndarray
REGION, EXCLUSION, UNCLASSIFIED = "region", "exclusion", "unclassified"
_SUBPIXEL = 4  # bits of a pixel in OpenCV's drawing coordinates


def shape_table(shapes: Any, labels: Any, names: Any = "", **measurements: Any) -> pd.DataFrame:
    """Build a shape table. Labels, names and measurements are per shape, or one for all."""
    table = pd.DataFrame({"shape": pd.Series(shapes, dtype=object)})
    return table.assign(label=labels, name=names, **measurements).astype({"label": object})


def save_shapes(table: pd.DataFrame, path: Path) -> None:
    """Write shapes as Parquet, with geometry in well-known binary."""
    stored = table.assign(shape=shapely.to_wkb(table["shape"].to_numpy()))
    stored.attrs = {"format": FORMAT}
    with atomic(path) as scratch:
        stored.to_parquet(scratch, index=False)


def load_shapes(path: Path) -> pd.DataFrame:
    """Read what `save_shapes` wrote."""
    table = pd.read_parquet(path)
    require_format(table.attrs["format"], FORMAT, path)
    return table.assign(shape=shapely.from_wkb(table["shape"].to_numpy()))


def polygons(shapes: Any) -> np.ndarray:
    """Split one or more geometries into their separate polygons."""
    parts = shapely.get_parts(shapely.get_parts(shapes))
    return parts[shapely.area(parts) > 0]


def area_of(table: pd.DataFrame, labels: Collection[str]) -> Any:
    """Return the union of the outlines with these labels, minus every exclusion."""
    inside, outside = (
        shapely.union_all(polygons(table["shape"][table["label"].isin(wanted)].to_numpy()))
        for wanted in (labels, [EXCLUSION])
    )
    area = shapely.multipolygons(polygons(shapely.difference(inside, outside)))
    area = area or shapely.MultiPolygon()
    shapely.prepare(area)
    return area


def centres(shapes: Any) -> np.ndarray:
    """Return the centroids (n, 2) of shapes."""
    return shapely.get_coordinates(shapely.centroid(np.asarray(shapes, object)))


def points_in(area: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample points (count, 2) uniformly from an area; none if it is empty."""
    triangles = polygons(shapely.constrained_delaunay_triangles(polygons(area)))
    if not len(triangles):
        return np.empty((0, 2))
    chosen = rng.choice(triangles, count, p=shapely.area(triangles) / shapely.area(triangles).sum())
    corners = shapely.get_coordinates(chosen).reshape(-1, 4, 2)[:, :3]
    return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), corners)


def squares(corners: np.ndarray, side: float) -> np.ndarray:
    """Make a square from each top-left corner."""
    return shapely.box(*corners.T, *(corners + side).T)


def _overlaps(area: Any, tiles: np.ndarray) -> np.ndarray:
    """Measure overlaps. Clipping to each half of the tiles keeps every intersection local."""
    if len(tiles) <= 8:
        return shapely.area(shapely.intersection(area, tiles))
    near = shapely.intersection(area, shapely.box(*shapely.total_bounds(tiles)))
    near = shapely.multipolygons(polygons(near)) or shapely.MultiPolygon()
    return np.concatenate([_overlaps(near, half) for half in np.array_split(tiles, 2)])


def covered_shares(area: Any, corners: np.ndarray, side: float) -> np.ndarray:
    """Return the fraction of each square that an area covers."""
    shapely.prepare(area)
    tiles = squares(corners, side)
    fractions = shapely.contains(area, tiles).astype(float)
    partial = shapely.intersects(area, tiles) & (fractions == 0)
    fractions[partial] = _overlaps(area, tiles[partial]) / side**2
    return fractions


def blocks_over(corners: np.ndarray, size: Any, origin: Point, side: float) -> np.ndarray:
    """Return the corners, row by row, of the grid squares that the rectangles overlap.

    The grid starts at `origin`. An overlap of up to a pixel is taken for rounding.
    """
    first = np.floor((corners - origin + 1) / side).astype(int)
    spans = (
        np.maximum(first, np.floor((corners + size - origin - 1) / side).astype(int)) - first + 1
    )
    counts = spans.prod(axis=1)
    rectangle = np.repeat(np.arange(len(first)), counts)
    row, column = np.divmod(
        np.arange(len(rectangle)) - (counts.cumsum() - counts)[rectangle], spans[rectangle, 0]
    )
    cells = np.column_stack([first[rectangle, 1] + row, first[rectangle, 0] + column])
    return np.unique(cells, axis=0)[:, ::-1] * side + origin


def grid_over(area: Any, side: float) -> np.ndarray:
    """Return the corners, row by row, of squares that cover an area from its top left."""
    boxes = shapely.bounds(polygons(area))
    if not len(boxes):
        return np.empty((0, 2))
    corners = blocks_over(boxes[:, :2], boxes[:, 2:] - boxes[:, :2], boxes[:, :2].min(axis=0), side)
    shapely.prepare(area)
    margin = side / 1e6  # so that a square which only touches the area is left out
    return corners[shapely.intersects(area, squares(corners + margin, side - 2 * margin))]


def paint(area: Any, corner: Point, scale: float, side_px: int) -> np.ndarray:
    """Rasterise an area: mark the pixels of a square picture whose centres lie in it.

    The picture starts at `corner`, and each of its pixels spans `scale` level-0 pixels.
    """
    x, y = corner
    window = (x - scale, y - scale, x + (side_px + 1) * scale, y + (side_px + 1) * scale)
    near = shapely.intersection(area, shapely.box(*window))
    # OpenCV also fills the pixels that an edge touches, which would fatten every shape.
    near = shapely.buffer(near, -0.45 * scale, join_style="mitre")
    rings = [
        np.rint(((shapely.get_coordinates(ring) - (x, y)) / scale - 0.5) * 2**_SUBPIXEL)
        for ring in shapely.get_rings(polygons(near))
    ]
    mask = np.zeros((side_px, side_px), np.uint8)
    cv2.fillPoly(mask, [ring.astype(np.int32) for ring in rings], 1, cv2.LINE_8, _SUBPIXEL)
    return mask.view(bool)


def trace(mask: np.ndarray, corner: Point, scale: Any) -> np.ndarray:
    """Convert a mask to polygons along its pixels' edges, so that areas are kept exactly."""
    edges = np.diff(np.pad(mask, ((0, 0), (1, 1))).view(np.int8), axis=1)
    (rows, starts), (_, ends) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    whole = shapely.simplify(shapely.union_all(shapely.box(starts, rows, ends, rows + 1)), 0)
    return polygons(shapely.transform(whole, lambda points: points * scale + corner))
