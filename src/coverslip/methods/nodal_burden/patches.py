"""Training patches and their masks. A mask is `UNKNOWN` where nothing was annotated."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from coverslip.contract.patch_set import Patches
from coverslip.contract.slide_input import SlideInput
from coverslip.methods.nodal_burden.settings import TUMOUR
from coverslip.methods.nodal_burden.staging import nodes_of
from coverslip.slides.shapes import REGION, area_of, blocks_over, paint, points_in, polygons

UNKNOWN = 255
OVERVIEW_PX = 320
MASK_SHRINK = 4  # of the tiles' masks
_RIM_PX = 4  # a node less its rim is its core, and cores do not touch


def extract_overviews(slide: SlideInput, shapes: pd.DataFrame, mpp: float) -> Patches:
    """Cut overlapping windows over all tissue. The mask is 1 in a node's rim, and 2 in its core."""
    plan = slide.plan
    scale = mpp / slide.plan.slide_mpp
    nodes = nodes_of(shapes)["shape"].to_numpy()
    step = 0.75 * OVERVIEW_PX * scale
    corners = np.rint(blocks_over(plan.coords, plan.size0, plan.bounds[:2], step) - step / 6)
    kept, pixels = slide.read_tiles(corners, round(OVERVIEW_PX * scale), OVERVIEW_PX)
    whole = shapely.union_all(nodes)
    cores = shapely.union_all(shapely.buffer(nodes, -_RIM_PX * scale))
    regions, masks = area_of(shapes, [REGION]), []
    for corner in corners[kept]:
        node, core, known = (
            paint(area, corner, scale, OVERVIEW_PX) for area in (whole, cores, regions)
        )
        masks.append(np.where(known | node | regions.is_empty, node.view(np.uint8) + core, UNKNOWN))
    return Patches({"pixels": pixels}, {"mask": np.array(masks, np.uint8)})


def extract_tiles(slide: SlideInput, shapes: pd.DataFrame, count: int) -> Patches:
    """Cut tiles in nodes: half clear of tumour, a quarter in it, a quarter on deposits' edges.

    Each deposit's edge is drawn equally often, whatever its size. The mask is 1 in tumour.
    """
    nodes: Any = shapely.union_all(nodes_of(shapes)["shape"].to_numpy())
    tumour = area_of(shapes, [TUMOUR]) & nodes
    size0 = slide.plan.size0
    rng = np.random.default_rng(0)
    middles = [points_in(nodes - tumour, count // 2, rng), points_in(tumour, count // 4, rng)]
    if len(deposits := polygons(tumour)):
        edges = shapely.boundary(rng.choice(deposits, min(count // 4, 12 * len(deposits))))
        on_edges = shapely.line_interpolate_point(edges, rng.random(len(edges)), normalized=True)
        middles.append(
            shapely.get_coordinates(on_edges) + rng.uniform(-0.4, 0.4, (len(edges), 2)) * size0
        )
    corners = np.rint(np.vstack(middles) - size0 / 2)
    corners = corners[np.lexsort(corners.T)]
    kept, pixels = slide.read_tiles(corners, size0, slide.tile_px)
    side = slide.tile_px // MASK_SHRINK
    masks = [
        np.where(
            paint(nodes, at, size0 / side, side), paint(tumour, at, size0 / side, side), UNKNOWN
        )
        for at in corners[kept]
    ]
    return Patches({"pixels": pixels}, {"mask": np.array(masks, np.uint8).reshape(-1, side, side)})
