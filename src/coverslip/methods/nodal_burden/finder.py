"""Finding a slide's nodes and deposits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely

from coverslip.contract.parts import Part
from coverslip.contract.slide_input import SlideInput
from coverslip.methods.nodal_burden.maps import Map, Mapper
from coverslip.methods.nodal_burden.quality import hidden_shares
from coverslip.methods.nodal_burden.settings import NODE, TUMOUR, NodalSettings
from coverslip.methods.nodal_burden.staging import longest
from coverslip.nets.training import from_arrays
from coverslip.nets.unet import UNet
from coverslip.slides.shapes import grid_over, polygons, shape_table, trace

_FINEST_UM = 4.0  # to which probabilities are resampled before they are thresholded
_MOST_RESAMPLED = 16_000_000


def _smooth(outlines: np.ndarray, step: float) -> np.ndarray:
    """Simplify away outlines' pixel steps, so that they can be edited by hand."""
    return shapely.simplify(outlines, 0.75 * step)


def _separate(found: Map, smallest_px: float) -> Iterator[Any]:
    """Split touching nodes: each large enough core is one, and takes the rim nearest to it."""
    node = (found.values[0] > 0.5).view(np.uint8)
    count, clumps, boxes, _ = cv2.connectedComponentsWithStats(node, connectivity=4)
    for clump in (k for k in range(1, count) if boxes[k, 4] >= smallest_px):
        x, y, width, height, _ = boxes[clump]
        mask, core = (each[y : y + height, x : x + width] for each in (clumps, found.values[1]))
        mask = mask == clump
        _, cores, sizes, _ = cv2.connectedComponentsWithStats(
            (mask & (core > 0.5)).view(np.uint8), connectivity=4
        )
        seeds = (cores > 0) & (sizes[:, 4] >= smallest_px / 4)[cores]
        nearest = cv2.distanceTransformWithLabels((~seeds).view(np.uint8), cv2.DIST_L2, 5)[1]
        for seed in np.unique(nearest[mask]):
            parts = trace(
                mask & (nearest == seed), found.origin + found.step * np.array([x, y]), found.step
            )
            yield shapely.Polygon(max(parts, key=shapely.area).exterior)


def probabilities_in(node: Any, found: Map) -> np.ndarray:
    """Give the map's values at the positions that lie in a node."""
    crop = found.under(shapely.bounds(node))
    middles = crop.corners(np.ones(crop.values.shape[1:], bool)) + crop.step / 2
    return crop.values[0].ravel()[shapely.contains_xy(node, *middles.T)]


@dataclass(frozen=True)
class NodeDetections:
    """A slide's nodes, each with its `peak` probability, and the map of tumour."""

    nodes: pd.DataFrame
    tumour: Map
    mpp: float

    def deposits(self, threshold: float, smallest_mm: float) -> Iterator[Any]:
        """Outline deposits. The map is resampled, as a resampled mask would inflate small ones."""
        for node in self.nodes["shape"][self.nodes["peak"] > threshold]:
            crop = self.tumour.under(shapely.bounds(node))
            zoom = min(
                crop.step * self.mpp / _FINEST_UM, (_MOST_RESAMPLED / crop.values[0].size) ** 0.5
            )
            zoom = max(1, round(zoom))
            fine = cv2.resize(
                crop.values[0], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR
            )
            outlines = _smooth(
                trace(fine > threshold, crop.origin, crop.step / zoom), crop.step / zoom
            )
            for deposit in polygons(shapely.intersection(outlines, node)):
                if longest(deposit) * self.mpp / 1000 >= smallest_mm:
                    yield deposit

    def shapes(self, threshold: float, smallest_mm: float) -> pd.DataFrame:
        """Tabulate the nodes and deposits in the format of annotations."""
        deposits = shape_table(list(self.deposits(threshold, smallest_mm)), TUMOUR)
        return pd.concat([self.nodes, deposits], ignore_index=True) if len(deposits) else self.nodes


class NodeFinder:
    """Runs the node U-Net, the screening network and the tumour network over a slide."""

    def __init__(self, parts: Mapping[str, Part], settings: NodalSettings) -> None:
        unet, self._settings = UNet(parts["nodes"].info["width"], 2), settings
        from_arrays(unet, parts["nodes"].arrays)
        self._nodes = Mapper(unet, parts["nodes"].info["mpp"], 1, 320, 48)
        self.tumour = Mapper.of_tiles(parts["tumour"])
        self._suspect = parts["screen"].info.get("threshold")
        self._screen = Mapper.of_tiles(parts["screen"]) if self._suspect else None

    def nodes(self, slide: SlideInput) -> np.ndarray:
        """Outline the slide's nodes, in reading order."""
        found = self._nodes.run(slide, slide.plan.coords, slide.plan.size0)
        smallest = self._settings.min_node_mm2 * 1e6 / self._nodes.mpp**2
        return _smooth(np.array(list(_separate(found, smallest)), object), found.step)

    def tumour_in(self, slide: SlideInput, nodes: np.ndarray) -> Map:
        """Map the probability of tumour in the nodes, only where the screen suspects some."""
        area, size0 = shapely.union_all(nodes), float(slide.plan.size0)
        corners = grid_over(area, size0 / 2)
        if self._screen is None:
            return self.tumour.run(slide, corners, size0 / 2)
        coarse = self._screen.run(slide, corners, size0 / 2)
        suspect, near = coarse.corners(coarse.values[0] >= self._suspect), area.buffer(coarse.step)
        suspect = suspect[shapely.contains_xy(near, *(suspect + coarse.step / 2).T)]
        return self.tumour.run(slide, suspect - coarse.step, 3 * coarse.step)

    def find(self, slide: SlideInput) -> NodeDetections:
        nodes = self.nodes(slide)
        nodes = nodes[hidden_shares(nodes, slide.plan) <= 0.5]
        tumour = self.tumour_in(slide, nodes)
        rows, columns = np.nonzero(seen := tumour.values[0] > 0.01)
        hidden = slide.plan.is_left_out(tumour.corners(seen) + tumour.step / 2)
        tumour.values[0, rows[hidden], columns[hidden]] = 0
        peaks = [float(probabilities_in(node, tumour).max(initial=0)) for node in nodes]
        names = [f"Node {number + 1}" for number in range(len(nodes))]
        return NodeDetections(
            shape_table(nodes, NODE, names, peak=peaks), tumour, slide.plan.slide_mpp
        )
