"""Tables of points or boxes, and QuPath's tables of measurements."""

import csv
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely

from coverslip.core.errors import format_list
from coverslip.core.packed import unicode_encoding
from coverslip.core.spreadsheet import numbers
from coverslip.slides.annotation_formats.frame import Frame
from coverslip.slides.shapes import shape_table

_LABEL_COLUMNS = ("class", "label", "classification", "label_id", "type")
_HEADER = re.compile(r"(?i)(^|[\s,;\"])x(min)?\b")
# A µ that has been through the wrong encoding is one or two other characters.
_MICRONS = r"(?:[^\x00-\x7f]{1,2}|[u?])m"
_CENTROID = re.compile(rf"(?i)centroid ([xy]) (px|{_MICRONS})")
_PHYSICAL = re.compile(rf"(?i)(?<![a-z])[xy][\W_]+?({_MICRONS}|microns?|mm|nm)\b")
_CELL_TYPES = ("cell", "detection")


def _numeric_columns(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    text = table[list(names)].astype(str)
    values = text.apply(numbers)
    for row, column in np.argwhere(~np.isfinite(values.to_numpy(float)))[:1]:
        raise ValueError(
            f"{names[column]} is '{text.iat[row, column]}' in its record {row + 1}, not a"
            " plain number"
        )
    return values.to_numpy(float).T


def _tidied(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: str(name).strip().casefold())


def _labelled(shapes: np.ndarray, table: pd.DataFrame) -> pd.DataFrame:
    label = next((name for name in _LABEL_COLUMNS if name in table), None)
    return shape_table(shapes, table[label].astype(str).str.strip().to_numpy() if label else "")


def read_records(table: pd.DataFrame) -> pd.DataFrame:
    """Read points from `x` and `y`, or boxes from `xmin`, `ymin`, `xmax` and `ymax`."""
    table, corners = _tidied(table), ["xmin", "ymin", "xmax", "ymax"]
    if set(corners) <= set(table):
        return _labelled(shapely.box(*_numeric_columns(table, corners)), table)
    if {"x", "y"} <= set(table):
        return _labelled(shapely.points(*_numeric_columns(table, ["x", "y"])), table)
    raise ValueError(
        f"its columns are {', '.join(table)}, not x and y, or {', '.join(corners)}."
        " annotations.columns can name them"
    )


def _read_measurements(table: pd.DataFrame, frame: Frame) -> pd.DataFrame:
    """Read the centroids of QuPath's cells, which it measures from the scanned area's corner."""
    axes = {found[1]: found for name in table if (found := _CENTROID.fullmatch(name))}
    if "image" in table and len(images := table["image"].unique()) > 1:
        raise ValueError(f"it holds several images ({format_list(images, 3)}), not one slide's")
    if "object type" in table and len(table):
        table = table[table["object type"].str.casefold().isin(_CELL_TYPES)]
        if table.empty:
            raise ValueError("it measures no cells or detections. Annotations need GeoJSON")
    points = _numeric_columns(table, [axes[axis][0] for axis in "xy"]).T
    points = points if axes["x"][2] == "px" else frame.pixels(points)
    return _labelled(shapely.points(points + frame.bounds[:2]), table)


def read_point_table(content: bytes, frame: Frame, columns: Sequence[str]) -> pd.DataFrame:
    """Read separated text. `columns` names those of a table that has no header."""
    lines = content.decode(unicode_encoding(content)).splitlines()
    lines = [line.strip(" ") for line in lines if line.strip(" \t,;")]
    # Above the header there may be a title; the header is the first line with a column x.
    top = next((i for i, line in enumerate(lines) if _HEADER.search(line)), 0)
    from_qupath = bool(lines and _CENTROID.search(lines[top]))
    if not (lines := lines[top if from_qupath or not columns else 0 :]):
        return shape_table([], "")
    separator = next((mark for mark in "\t;," if mark in lines[0]), " ")
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    header = _tidied(pd.DataFrame(columns=rows[0])).columns
    if not columns and {"x", "y"} <= set(header):
        return read_records(pd.DataFrame(rows[1:], columns=header))
    if from_qupath:
        return _read_measurements(pd.DataFrame(rows[1:], columns=header), frame)
    used = [name for name, own in zip(header, columns, strict=False) if own[:1] in "xyXY"]
    if physical := next(filter(_PHYSICAL.search, used if columns else ()), None):
        raise ValueError(f"its column '{physical}' is not in pixels. Give level-0 pixels")
    has_header = not columns or not any(cell.strip()[:1].isdigit() for cell in rows[0])
    return read_records(pd.DataFrame(rows[has_header:], columns=list(columns or header)))
