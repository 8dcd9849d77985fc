"""The XML of ASAP, ImageScope, HALO and NDP.view."""

from collections.abc import Iterable, Iterator
from typing import Any, NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd
import shapely

from coverslip.slides.annotation_formats.frame import Frame

Shapes = Iterator[tuple[Any, str, str]]  # each with its label and its name
# ImageScope numbers the types of region, and HALO names them.
_ELLIPSES, _ARROWS_AND_RULERS = ("2", "Ellipse"), ("3", "4", "Ruler")
_NDPA_ARROWS_AND_RULERS = ("pointer", "linearmeasure")
_WIDEST_GAP = 0.1  # between the ends of a line that was meant as an outline, over its length


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> NoReturn:
        raise ValueError("it has a DOCTYPE, which could define entities")


def _points(elements: Iterable[Element]) -> np.ndarray:
    values = [[element.attrib[axis].replace(",", ".") for axis in "XY"] for element in elements]
    return np.array(values, float).reshape(-1, 2)


def _close_outline(points: np.ndarray) -> Any:
    """Make a valid shape from a hand-drawn outline, which may be open or cross itself."""
    if len(points) < 3:
        return shapely.multipoints(points)
    return shapely.make_valid(shapely.polygons(points), method="structure")


def _open_stroke(points: np.ndarray) -> Any:
    """Close a stroke that its viewer left open if it nearly returns, or else keep it as a line."""
    if len(points) < 2:
        return shapely.multipoints(points)
    line = shapely.linestrings(points)
    returns = np.linalg.norm(points[0] - points[-1]) <= _WIDEST_GAP * line.length
    return _close_outline(points) if returns else line


def _ellipse(corners: np.ndarray) -> Any:
    """Draw the ellipse that fills the box around `corners`."""
    low, high = corners.min(axis=0), corners.max(axis=0)
    circle = shapely.Point(0, 0).buffer(0.5)
    return shapely.transform(circle, lambda xy: xy * (high - low) + (low + high) / 2)


def _read_asap(root: Element, _: Frame) -> Shapes:
    for element in root.iter("Annotation"):
        ordered = sorted(element.iter("Coordinate"), key=lambda c: int(c.get("Order", 0)))
        kind, points = element.get("Type"), _points(ordered)
        if kind != "Measurement" and len(points):
            shape = (
                shapely.multipoints(points)
                if kind in ("Dot", "PointSet")
                else _close_outline(points)
            )
            yield shape, element.get("PartOfGroup", ""), element.get("Name", "")


def _region(region: Element) -> Any:
    points = _points([*region.iter("Vertex"), *region.iter("V")])
    if region.get("HasEndcaps") == "1" and region.get("Type") == "Polygon":  # HALO's open line
        return _open_stroke(points)
    if len(points) != 2:
        return _close_outline(points)
    if region.get("Type") in _ELLIPSES:
        return _ellipse(points)
    return shapely.box(*points.min(0), *points.max(0))


def _without_holes(shapes: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Subtract a layer's negative regions. An island drawn within another's hole stays."""
    hole, shape = shapely.STRtree(shapes).query(holes, "intersects")
    within = shapely.covers(holes[hole], shapes[shape])
    island = within & np.isin(hole, hole[~within]) & (shapely.area(shapes[shape]) > 0)
    shapes = shapes.copy()
    for position in np.unique(shape[~island]):
        shapes[position] -= shapely.union_all(holes[hole[~island & (shape == position)]])
    return shapes


def _read_layers(root: Element, _: Frame) -> Shapes:
    """Read ImageScope's or HALO's layers of regions."""
    for layer in root.iter("Annotation"):
        regions = [r for r in layer.iter("Region") if r.get("Type") not in _ARROWS_AND_RULERS]
        drawn = [region for region in regions if region.get("NegativeROA") != "1"]
        negative = [region for region in regions if region.get("NegativeROA") == "1"]
        shapes, holes = (np.array([*map(_region, own)], object) for own in (drawn, negative))
        for region, shape in zip(drawn, _without_holes(shapes, holes), strict=True):
            name, text = layer.get("Name", ""), region.get("Text", "")
            yield shape, name or text, text if name else ""


def _ndpa_shape(drawn: Element, frame: Frame) -> Any:
    kind = drawn.get("type")
    if kind not in ("freehand", "circle", "pin"):
        raise ValueError(f"it has a shape of the unknown type '{kind}'")
    places = drawn.iter("point") if kind == "freehand" else [drawn]
    nm = np.array([[own.findtext(axis, "") for axis in "xy"] for own in places], float)
    if kind == "circle":
        nm = nm + np.array([[-1], [1]]) * float(drawn.findtext("radius", ""))
    points = frame.pixels((nm.reshape(-1, 2) - frame.offset_nm) / 1000) + np.array(frame.size) / 2
    if kind == "circle":
        return _ellipse(points)
    return _open_stroke(points) if drawn.findtext("closed") == "0" else _close_outline(points)


def _read_ndpa(root: Element, frame: Frame) -> Shapes:
    """Read NDP.view's shapes, which are in nanometres from the centre of the glass."""
    for view in root.iter("ndpviewstate"):
        if (unit := view.findtext("coordformat") or "nanometers") != "nanometers":
            raise ValueError(f"its coordinates are in {unit}, not nanometers")
        for drawn in view.iter("annotation"):
            if drawn.get("type") not in _NDPA_ARROWS_AND_RULERS:
                label = view.findtext("title", "").strip() or drawn.get("color", "")
                yield _ndpa_shape(drawn, frame), label, view.findtext("details", "").strip()


def read_xml(content: bytes, frame: Frame) -> pd.DataFrame:
    """Read whichever program's XML this is."""
    root = ElementTree.fromstring(content, ElementTree.XMLParser(target=_NoDoctype()))
    readers = {
        "ASAP_Annotations": _read_asap,
        "Annotations": _read_layers,
        "annotations": _read_ndpa,
    }
    other_program = root.tag == "annotations" and any(own.tag != "ndpviewstate" for own in root)
    if root.tag not in readers or (other_program and root.find("ndpviewstate") is None):
        raise ValueError(
            f"it starts with <{root.tag}>, and is not from ASAP, ImageScope, HALO or NDP.view"
        )
    return pd.DataFrame(readers[root.tag](root, frame), columns=["shape", "label", "name"])
