"""Reading annotation files in the formats that other programs save."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import shapely
import tifffile
from PIL import Image

from coverslip.core.files import read_json
from coverslip.core.spreadsheet import numbers
from coverslip.slides import qupath
from coverslip.slides.shapes import polygons, shape_table, trace
from coverslip.slides.source import Box, SlideError

MAX_BYTES = 1 << 30
MAX_VERTICES = 50_000_000
_MAX_MASK_PX = 150_000_000
_MASK_SUFFIXES = (".png", ".tif", ".tiff")
SUFFIXES = (".geojson", ".json", ".xml", ".csv", ".tsv", ".txt", *_MASK_SUFFIXES)
# Bytes that come with each vertex, so that vertices can be counted before a file is parsed.
_VERTEX_MARKS = {".xml": b"<", ".json": b"[{", ".geojson": b"[{"}
_LABEL_COLUMNS = ("class", "label", "classification", "label_id", "type")


@dataclass(frozen=True)
class Frame:
    """The slide geometry needed to place shapes: scanned area, whole size and magnification."""

    bounds: Box
    size: tuple[int, int]
    power: float | None = None


def _count_vertices(path: Path, marks: bytes) -> int:
    """Estimate a file's vertices by counting the commonest of the bytes in `marks`."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(1 << 20), b"")
        return sum(max(map(block.count, marks)) for block in blocks)


def _check_vertex_limit(vertices: int) -> None:
    if vertices > MAX_VERTICES:
        raise ValueError(f"it has over {MAX_VERTICES:,} vertices, the limit")


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> NoReturn:
        raise ValueError("it has a DOCTYPE, which could define entities")


def _points(elements: Sequence[ElementTree.Element]) -> np.ndarray:
    values = [[element.attrib[axis].replace(",", ".") for axis in "XY"] for element in elements]
    return np.array(values, float).reshape(-1, 2)


def _close_outline(points: np.ndarray) -> Any:
    """Make a valid shape from a hand-drawn outline, which may be open or cross itself."""
    if len(points) < 3:
        return shapely.multipoints(points)
    return shapely.make_valid(shapely.polygons(points), method="structure")


def _read_asap(root: ElementTree.Element) -> Iterator[tuple[Any, str, str]]:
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


def _imagescope_region(region: ElementTree.Element) -> Any:
    points = _points([*region.iter("Vertex"), *region.iter("V")])
    if len(points) != 2:
        return _close_outline(points)
    if region.get("Type") == "2":  # an ellipse, by the corners of its box
        circle = shapely.Point(0, 0).buffer(0.5)
        return shapely.transform(circle, lambda xy: xy * np.ptp(points, axis=0) + points.mean(0))
    return shapely.box(*points.min(0), *points.max(0))


def _read_imagescope(root: ElementTree.Element) -> Iterator[tuple[Any, str, str]]:
    for layer in root.iter("Annotation"):
        arrows_and_rulers = ("3", "4")
        regions = [r for r in layer.iter("Region") if r.get("Type") not in arrows_and_rulers]
        holes = shapely.union_all(
            [_imagescope_region(r) for r in regions if r.get("NegativeROA") == "1"]
        )
        for region in regions:
            if region.get("NegativeROA") != "1":
                name, text = layer.get("Name", ""), region.get("Text", "")
                shape = _imagescope_region(region)
                yield shape if holes.is_empty else shape - holes, name or text, text if name else ""


def _read_xml(path: Path) -> pd.DataFrame:
    root = ElementTree.parse(path, ElementTree.XMLParser(target=_NoDoctype())).getroot()
    readers = {"ASAP_Annotations": _read_asap, "Annotations": _read_imagescope}
    if root.tag not in readers:
        raise ValueError(f"it starts with <{root.tag}>, so is neither ASAP's nor ImageScope's")
    return pd.DataFrame(readers[root.tag](root), columns=["shape", "label", "name"])


def _numeric_columns(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    text = table[list(names)].astype(str)
    values = text.apply(numbers)
    for row, column in np.argwhere(~np.isfinite(values.to_numpy(float)))[:1]:
        raise ValueError(
            f"{names[column]} is '{text.iat[row, column]}' in its record {row + 1}, not a"
            " plain number"
        )
    return values.to_numpy(float).T


def _read_records(table: pd.DataFrame) -> pd.DataFrame:
    """Read points from `x` and `y`, or boxes from `xmin`, `ymin`, `xmax` and `ymax`."""
    table = table.rename(columns=lambda name: str(name).strip().casefold())
    corners = ["xmin", "ymin", "xmax", "ymax"]
    if set(corners) <= set(table):
        shapes = shapely.box(*_numeric_columns(table, corners))
    elif {"x", "y"} <= set(table):
        shapes = shapely.points(*_numeric_columns(table, ["x", "y"]))
    else:
        raise ValueError(
            f"its columns are {', '.join(table)}, not x and y, or {', '.join(corners)}."
            " annotations.columns can name them"
        )
    label = next((name for name in _LABEL_COLUMNS if name in table), None)
    return shape_table(shapes, table[label].astype(str).str.strip().to_numpy() if label else "")


def _read_table(path: Path, columns: Sequence[str]) -> pd.DataFrame:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    lines = [line.strip(" ") for line in lines if line.strip(" \t,;")]
    # Above the header there may be a title; the header is the first line with a column x.
    headers = (i for i, line in enumerate(lines) if re.search(r"(?i)(^|[\s,;\"])x(min)?\b", line))
    lines = lines[next(headers, 0) if not columns else 0 :]
    if not lines:
        return shape_table([], "")
    separator = next((mark for mark in "\t;," if mark in lines[0]), " ")
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    if not columns:
        return _read_records(pd.DataFrame(rows[1:], columns=rows[0]))
    has_header = not any(cell.strip()[:1].isdigit() for cell in rows[0])
    return _read_records(pd.DataFrame(rows[has_header:], columns=list(columns)))


def _read_hovernet(document: dict[str, Any], frame: Frame) -> pd.DataFrame:
    """Read HoVer-Net's nuclei, given at magnification `mag` or, if null, in image pixels."""
    if document.get("mag") and not frame.power:
        raise ValueError("HoVer-Net's coordinates need the slide's magnification, which is unknown")
    scale = frame.power / document["mag"] if document.get("mag") else 1
    nuclei = document["nuc"].values()
    points = np.array([nucleus["centroid"] for nucleus in nuclei], float).reshape(-1, 2) * scale
    return shape_table(shapely.points(points), [str(nucleus["type"]) for nucleus in nuclei])


def _read_json(path: Path, frame: Frame) -> pd.DataFrame:
    document = read_json(path)
    if isinstance(document, dict) and "nuc" in document:
        return _read_hovernet(document, frame)
    if isinstance(document, list) and document and not {"geometry", "coordinates"} & {*document[0]}:
        return _read_records(pd.DataFrame(document))
    table = qupath.read_objects(document, frame.bounds)
    drawn = table.loc[table["kind"] != "tile", ["shape", "label", "name"]]
    shapes = drawn["shape"].to_numpy()
    return drawn.assign(shape=shapely.make_valid(shapes, method="structure"))


def _mask_pixels(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".png":
        with Image.open(path) as image:
            return np.asarray(image)
    with tifffile.TiffFile(path) as tiff:
        pages = [page for page in tiff.pages if np.prod(page.shape[:2]) <= _MAX_MASK_PX]
        if not pages:
            raise ValueError(f"it has no level of up to {_MAX_MASK_PX:,} pixels")
        return max(pages, key=lambda page: page.size).asarray()


def _read_mask(path: Path, frame: Frame) -> pd.DataFrame:
    """Read a mask of all of level 0. Each value above 0 in its first channel is a label."""
    values = np.atleast_3d(_mask_pixels(path))[..., 0]
    scale = np.array(frame.size) / values.shape[::-1]
    if abs(scale[0] / scale[1] - 1) > 0.02:
        raise ValueError(
            f"a mask of {values.shape[::-1]} pixels cannot span a slide of {frame.size}"
        )
    present = np.sort(pd.unique(values.ravel().astype(np.uint16)))
    if len(present) > 32:
        raise ValueError(f"it has {len(present)} values, so is a picture and not a mask of classes")
    _check_vertex_limit(2 * int(np.count_nonzero(values[:, 1:] != values[:, :-1])))
    rows = [
        (shape, str(value), "")
        for value in present[present > 0]
        for shape in polygons(trace(values == value, (0, 0), scale))
    ]
    return pd.DataFrame(rows, columns=["shape", "label", "name"]).assign(painted=1.0)


def read_annotation(path: Path, frame: Frame, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read a file's shapes, with labels as spelt. `columns` is for a table with no header."""
    suffix = path.suffix.lower()
    try:
        if (size := path.stat().st_size) > MAX_BYTES or not size:
            raise ValueError(
                f"it is over {MAX_BYTES:,} bytes, the limit" if size else "it is empty"
            )
        if suffix not in _MASK_SUFFIXES:
            _check_vertex_limit(_count_vertices(path, _VERTEX_MARKS.get(suffix, b"\n")))
        if suffix == ".xml":
            table = _read_xml(path)
        elif suffix in _MASK_SUFFIXES:
            table = _read_mask(path, frame)
        else:
            table = (
                _read_json(path, frame) if suffix.endswith("json") else _read_table(path, columns)
            )
        shapes = table["shape"].to_numpy()
    except (
        *(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, csv.Error),
        *(ElementTree.ParseError, shapely.errors.ShapelyError, Image.DecompressionBombError),
    ) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise SlideError(
            f"{path.name} cannot be read as labels: {why}. Export it again, or remove it."
        ) from None
    # QuPath and ASAP keep all of a class's points in one object.
    multipoint = shapely.get_type_id(shapes) == shapely.GeometryType.MULTIPOINT
    parts, index = shapely.get_parts(shapes[multipoint], return_index=True)
    points = table[multipoint].iloc[index].assign(shape=parts)
    table = pd.concat([table[~multipoint], points], ignore_index=True)
    return table[~shapely.is_empty(table["shape"].to_numpy())]
