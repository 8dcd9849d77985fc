"""What a slide's artefacts and repeated sections mean for its nodes."""

import numpy as np
import pandas as pd
import shapely

from coverslip.slides.shapes import points_in
from coverslip.slides.tiling import TilePlan

_PROBES = 400


def hidden_shares(nodes: np.ndarray, plan: TilePlan) -> np.ndarray:
    """Estimate how much of each node lies under an artefact."""
    rng = np.random.default_rng(0)
    return np.array([plan.is_left_out(points_in(node, _PROBES, rng)).mean() for node in nodes])


def in_spare_sections(nodes: pd.DataFrame, plan: TilePlan) -> np.ndarray:
    """Mark the measured nodes that repeat others, so that each node counts once.

    Of a piece's sections, the one that counts has the most positive nodes and then the most tumour,
    since a deposit may show at one level alone.
    """
    spare, centres = np.zeros(len(nodes), bool), shapely.centroid(nodes["shape"].to_numpy())
    for group in plan.quality.repeats:
        inside = [shapely.contains(shapely.Polygon(outline), centres) for outline in group]
        findings = [
            (*nodes.loc[own, ["positive", "tumour_mm2"]].sum(), own.sum()) for own in inside
        ]
        inside.pop(findings.index(max(findings)))
        spare |= np.any(inside, axis=0)
    return spare
