"""From outlines, whether drawn, found or corrected, to a table of nodes and a patient's stage."""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist

from coverslip.methods.nodal_burden.outcome import NodalOutcome
from coverslip.methods.nodal_burden.settings import NODE, TUMOUR, Staging
from coverslip.slides.shapes import EXCLUSION, area_of, polygons, shape_table

CLASSES = ("negative", "isolated cells", "micro", "macro")
IDENTIFIER = "#"  # nodes with the same name that starts so are sections of one node
_SLIVER = 0.005  # of an outline, as is left where it crosses itself


def longest(shape: Any) -> float:
    """Measure a shape's longest diameter."""
    return float(pdist(shapely.get_coordinates(shapely.convex_hull(shape))).max(initial=0))


def largest_cluster(tumour: Any, gap: float) -> float:
    """Measure the longest diameter of any cluster of foci, each within `gap` of another."""
    foci = polygons(tumour)
    if len(foci) < 2:
        return max(map(longest, foci), default=0)
    near = shapely.STRtree(foci).query(foci, "dwithin", gap)
    links = coo_array((np.ones(near.shape[1], bool), tuple(near)), (len(foci),) * 2)
    cluster = connected_components(links, directed=False)[1]
    order = np.argsort(cluster, kind="stable")
    return max(map(longest, shapely.multipolygons(foci[order], indices=cluster[order])))


def nodes_of(shapes: pd.DataFrame) -> pd.DataFrame:
    """List the nodes as single polygons, without slivers or those that are mostly excluded.

    In a mask, tumour is painted over its node, so is added to it.
    """
    nodes = shapes[shapes["label"] == NODE].reset_index(drop=True)
    if "painted" in shapes and (nodes if len(nodes) else shapes)["painted"].any():
        return shape_table(polygons(area_of(shapes, [NODE, TUMOUR])), NODE)
    outlines = nodes["shape"].to_numpy()
    parts, index = shapely.get_parts(outlines, return_index=True)
    areas = shapely.area(parts)
    excluded = shapely.union_all(shapes["shape"][shapes["label"] == EXCLUSION].to_numpy())
    real = areas > _SLIVER * shapely.area(outlines)[index]
    real &= shapely.area(shapely.intersection(parts, excluded)) <= areas / 2
    return nodes.iloc[index].assign(shape=parts)[real].reset_index(drop=True)


def measure(shapes: pd.DataFrame, mpp: float, settings: Staging) -> pd.DataFrame:
    """Tabulate `nodes_of`, with each node's areas, tumour ratio, largest deposit and class."""
    nodes, mm = nodes_of(shapes), mpp / 1000
    outlines = nodes["shape"].to_numpy()
    inside = shapely.intersection(outlines, area_of(shapes, [TUMOUR]))
    largest = mm * np.array([largest_cluster(foci, settings.gap_mm / mm) for foci in inside], float)
    kind = np.searchsorted([0, settings.micro_mm, settings.macro_mm], largest.round(6))
    return nodes.assign(
        area_mm2=shapely.area(outlines) * mm**2,
        tumour_mm2=shapely.area(inside) * mm**2,
        ratio=shapely.area(inside) / shapely.area(outlines),
        largest_mm=largest,
        deposit=np.array(CLASSES, object)[kind],
        positive=kind >= (1 if settings.isolated_positive else 2),
    )


def burden(nodes: pd.DataFrame) -> dict[str, Any]:
    """Count a patient's nodes, and compute T/MLN: the mean tumour share of the positive ones."""
    row_ids = pd.Series(range(len(nodes)), nodes.index).astype(str)
    names = nodes["name"].astype(str).str.strip().str.casefold()
    each = nodes.groupby(names.where(names.str.startswith(IDENTIFIER), row_ids).to_numpy())
    positive = each["positive"].any()
    kind = each["deposit"].agg(lambda d: max(map(CLASSES.index, d)))
    ratios = (each["tumour_mm2"].sum() / each["area_mm2"].sum())[positive.astype(bool)]
    return {
        "score": int(positive.sum()),
        "examined": len(positive),
        **{name.split()[0]: int((kind == k).sum()) for k, name in enumerate(CLASSES) if k},
        "t_mln": float(ratios.mean()),
    }


def stage(
    nodes: pd.DataFrame, cutoff: float, settings: Staging, outcome: NodalOutcome
) -> dict[str, Any]:
    """Add the N stage and the risk group to `burden`. With no node there is neither."""
    row = burden(nodes)
    if not row["examined"]:
        return row | {"score": np.nan, "predicted": None, "risk_group": None, "flag": "no node"}
    group = "no positive node" if not row["score"] else "high" if row["t_mln"] > cutoff else "low"
    few = f"under {settings.min_nodes} nodes" if row["examined"] < settings.min_nodes else ""
    return row | {"predicted": outcome.stage(row["score"]), "risk_group": group, "flag": few}


def doubt(nodes: pd.DataFrame, settings: Staging, threshold: float) -> np.ndarray:
    """Score each detected node's need for review, from 0 to 1.

    It is high where the peak probability is near the threshold, the largest deposit is near the
    size that makes a node positive, or the outline is so dented that it may be two nodes.
    """
    peak, outlines = nodes["peak"].to_numpy(float), nodes["shape"].to_numpy()
    unsure = np.minimum(peak / threshold, (1 - peak) / (1 - threshold))
    size = nodes["largest_mm"].to_numpy() / settings.micro_mm
    borderline = np.where(size > 1, 1 / size.clip(1) ** 2, np.where(size > 0, 0.5 + size / 2, 0))
    dented = 4 * (0.95 - shapely.area(outlines) / shapely.area(shapely.convex_hull(outlines)))
    return np.maximum.reduce([unsure, borderline, dented.clip(0, 0.8)]).round(3)
