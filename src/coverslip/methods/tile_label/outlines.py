"""Cutting labelled tiles from outlined regions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely

from coverslip.contract.patch_set import Patches
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.methods.tile_label.settings import TileLabelSettings
from coverslip.slides.shapes import REGION, area_of, covered_shares, polygons


def _areas(shapes: pd.DataFrame, classes: Sequence[str]) -> list[Any]:
    """Give each class's area. A later class wins an overlap; the rest of a region is the first."""
    later = [area_of(shapes, classes[k + 1 :]) for k in range(len(classes))]
    outlined = [area_of(shapes, [name, *([] if k else [REGION])]) for k, name in enumerate(classes)]
    return [shapely.difference(*pair) for pair in zip(outlined, later, strict=True)]


def extract_outlined(
    slide: SlideInput,
    shapes: pd.DataFrame | None,
    classes: Sequence[str],
    settings: TileLabelSettings,
) -> Patches:
    """Cut the grid's tiles that lie in one class, and one inside each outline that it misses."""
    if shapes is None:
        return Patches()
    plan, chosen = slide.plan, []
    for label, area in enumerate(_areas(shapes, classes)):
        corners = plan.coords[covered_shares(area, plan.coords, plan.size0) >= settings.purity]
        parts = polygons(area)
        hit = shapely.STRtree(parts).query(shapely.points(corners + plan.size0 / 2), "within")[1]
        small = np.delete(parts, hit)
        middles = shapely.get_coordinates(shapely.point_on_surface(small)) - plan.size0 / 2
        middles = middles[covered_shares(area, middles, plan.size0) >= settings.purity]
        corners = np.vstack([corners, np.rint(middles).astype(np.int64)])
        corners = corners[subsample(len(corners), settings.tiles_per_class)]
        chosen.append(np.column_stack([corners, np.full(len(corners), label)]))
    rows = np.vstack(chosen)
    rows = rows[np.lexsort(rows.T[:2])]
    kept, pixels = slide.read_tiles(rows[:, :2], plan.size0, slide.tile_px)
    return Patches({"pixels": pixels, "coords": rows[kept, :2]}, {"label": rows[kept, 2]})
