"""Reading annotation files in the formats that other programs save."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import shapely
from PIL import Image

from coverslip.core.packed import UNPACKING_ERRORS, held_suffixes, may_hold, open_unpacked
from coverslip.slides import qupath
from coverslip.slides.annotation_formats.frame import Frame as Frame
from coverslip.slides.annotation_formats.frame import require_few_vertices
from coverslip.slides.annotation_formats.masks import MASK_SUFFIXES, read_mask
from coverslip.slides.annotation_formats.point_tables import read_point_table, read_records
from coverslip.slides.annotation_formats.xml_files import read_xml
from coverslip.slides.shapes import shape_table
from coverslip.slides.source import SlideError

MAX_BYTES = 1 << 30  # once unpacked
XML_SUFFIXES = (".xml", ".annotations", ".ndpa")
_TEXT_SUFFIXES = (*qupath.JSON_SUFFIXES, *XML_SUFFIXES, ".csv", ".tsv", ".txt")
SUFFIXES = (*_TEXT_SUFFIXES, *MASK_SUFFIXES, *qupath.PACKED_SUFFIXES)
# Bytes that come with each vertex, so that vertices can be counted before a file is parsed.
_VERTEX_MARKS = dict.fromkeys(XML_SUFFIXES, b"<") | dict.fromkeys(qupath.JSON_SUFFIXES, b"[{")
_UNREADABLE = (
    *(*UNPACKING_ERRORS, ValueError, LookupError, TypeError, AttributeError, csv.Error),
    *(ElementTree.ParseError, shapely.errors.ShapelyError, Image.DecompressionBombError),
)


def holds_labels(path: Path) -> bool:
    """Tell a file of labels from a compressed slide."""
    return path.suffix.lower() in MASK_SUFFIXES or may_hold(path, _TEXT_SUFFIXES)


def slide_name(path: Path) -> str:
    """Strip a file's name of its format's extension, and of any that says it is compressed."""
    packed = path.suffix.lower() in qupath.PACKED_SUFFIXES
    inner = Path(path.stem)
    return inner.stem if packed and inner.suffix.lower() in _TEXT_SUFFIXES else path.stem


def _require_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES:,} bytes, the limit")


def _content(path: Path, marks: bytes) -> bytes:
    """Read a file, once a pass that takes no memory has found it within the limits."""
    size, vertices = 0, 0
    with open_unpacked(path) as file:
        while block := file.read(1 << 20):
            _require_size(size := size + len(block))
            require_few_vertices(vertices := vertices + max(map(block.count, marks)))
    with open_unpacked(path) as file:
        return file.read()


def _read_hovernet(document: dict[str, Any], frame: Frame) -> pd.DataFrame:
    """Read HoVer-Net's nuclei, given at magnification `mag` or, if null, in image pixels."""
    if document.get("mag") and not frame.power:
        raise ValueError("HoVer-Net's coordinates need the slide's magnification, which is unknown")
    scale = frame.power / document["mag"] if document.get("mag") else 1
    nuclei = document["nuc"].values()
    points = np.array([nucleus["centroid"] for nucleus in nuclei], float).reshape(-1, 2) * scale
    return shape_table(shapely.points(points), [str(nucleus["type"]) for nucleus in nuclei])


def _read_json(content: bytes, frame: Frame) -> pd.DataFrame:
    document = json.loads(content)
    if isinstance(document, dict) and "nuc" in document:
        return _read_hovernet(document, frame)
    if isinstance(document, list) and document and not {"geometry", "coordinates"} & {*document[0]}:
        return read_records(pd.DataFrame(document))
    table = qupath.read_objects(document, frame.bounds)
    drawn = table.loc[table["kind"] != "tile", ["shape", "label", "name"]]
    shapes = drawn["shape"].to_numpy()
    return drawn.assign(shape=shapely.make_valid(shapes, method="structure"))


def _read_shapes(path: Path, frame: Frame, columns: Sequence[str]) -> pd.DataFrame:
    if not (size := path.stat().st_size):
        raise ValueError("it is empty")
    _require_size(size)
    if path.suffix.lower() in MASK_SUFFIXES:
        return read_mask(path, frame)
    kind = min(held_suffixes(path), default="")
    content = _content(path, _VERTEX_MARKS.get(kind, b"\n"))
    if kind in XML_SUFFIXES:
        return read_xml(content, frame)
    if kind in qupath.JSON_SUFFIXES:
        return _read_json(content, frame)
    return read_point_table(content, frame, columns)


def read_annotation(path: Path, frame: Frame, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read a file's shapes, with labels as spelt. `columns` is for a table with no header."""
    try:
        table = _read_shapes(path, frame, columns)
        shapes = table["shape"].to_numpy()
    except _UNREADABLE as error:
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
