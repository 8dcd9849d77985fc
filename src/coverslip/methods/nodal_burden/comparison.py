"""Comparing what was detected on a slide with its reference outlines."""

from collections import Counter
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely

from coverslip.methods.nodal_burden.finder import NodeDetections, probabilities_in
from coverslip.methods.nodal_burden.settings import TUMOUR
from coverslip.methods.nodal_burden.staging import longest
from coverslip.slides.shapes import area_of, polygons
from coverslip.stats.matching import non_max_suppression

LEVELS = 100  # of probability, in which places are counted
# CAMELYON16: lesions are merged within 75 µm, and those under 275 µm are then ignored.
_MERGE_UM, _SMALLEST_LESION_UM, _PEAK_UM = 75, 275, 200


def node_counts(
    found: pd.DataFrame, true: pd.DataFrame, tumour: tuple[Any, Any], mpp: float
) -> Counter[str]:
    """Sum areas in mm², and count nodes by how they were called, from two tables of `measure`.

    A true node is read from the found one that covers most of it, and is negative if none covers
    half. A found node that is no true one's counts against specificity if it has tumour.
    """
    counts, outlines = Counter[str](), [side["shape"].to_numpy() for side in (found, true)]
    for name, (detected, outlined) in {
        "node": map(shapely.union_all, outlines),
        "tumour": tumour,
    }.items():
        counts[f"{name}_shared"] = (detected & outlined).area * (mpp / 1000) ** 2
        counts[f"{name}_summed"] = (detected.area + outlined.area) * (mpp / 1000) ** 2
    shares = (
        shapely.area(shapely.intersection(outlines[1][:, None], outlines[0]))
        / shapely.area(outlines[1])[:, None]
    )
    match = np.column_stack([shares, np.full(len(true), 0.5)]).argmax(axis=1)
    spurious = np.setdiff1d(np.arange(len(found)), match)
    counts.update(nodes=len(true), separated=len(set(match) - {len(found)}), spurious=len(spurious))
    for name, column in {"deposit": "largest_mm", "positive": "positive"}.items():
        called = np.append(found[column].to_numpy(float) > 0, False)
        real = true[column].to_numpy(float) > 0
        counts[f"{name}_true"], counts[f"{name}_hit"] = real.sum(), (real & called[match]).sum()
        counts[f"{name}_clear"] = (~real).sum() + called[spurious].sum()
        counts[f"{name}_cleared"] = (~real & ~called[match]).sum()
    return counts


def tumour_areas(found: pd.DataFrame, shapes: pd.DataFrame, true: pd.DataFrame) -> tuple[Any, Any]:
    """Give the detected tumour, and the tumour outlined within true nodes."""
    return area_of(found, [TUMOUR]), area_of(shapes, [TUMOUR]) & shapely.union_all(
        true["shape"].to_numpy()
    )


def _peaks(detections: NodeDetections) -> tuple[np.ndarray, np.ndarray]:
    found, values = detections.tumour, detections.tumour.values[0]
    highest = (values >= cv2.dilate(values, None)) & (values > 0.05)
    places, heights = found.corners(highest) + found.step / 2, values[highest]
    kept = shapely.contains_xy(shapely.union_all(detections.nodes["shape"].to_numpy()), *places.T)
    kept[kept] = non_max_suppression(places[kept], heights[kept], _PEAK_UM / detections.mpp)
    return places[kept], heights[kept]


def scores_by_truth(detections: NodeDetections, true: pd.DataFrame, tumour: Any) -> dict[str, Any]:
    """Collect one slide's scores for the tile AUC, the slide AUC and FROC, without positions."""
    nodes, (places, heights) = shapely.union_all(true["shape"].to_numpy()), _peaks(detections)
    histograms = [
        np.histogram(
            np.concatenate([[], *(probabilities_in(p, detections.tumour) for p in polygons(area))]),
            LEVELS,
            (0, 1),
        )[0].tolist()
        for area in (nodes - tumour, tumour)
    ]
    lesions = polygons(tumour.buffer(_MERGE_UM / 2 / detections.mpp))
    inside = shapely.contains_xy(lesions[:, None], *places.T)
    return {
        "places": histograms,
        "slide": [bool(tumour.area), float(detections.nodes["peak"].to_numpy().max(initial=0))],
        "lesions": [
            float(heights[hits].max(initial=0))
            for lesion, hits in zip(lesions, inside, strict=True)
            if longest(lesion) * detections.mpp >= _SMALLEST_LESION_UM
        ],
        "false": heights[~inside.any(axis=0)].tolist(),
    }
