"""QuPath's GeoJSON. Its origin is the corner of the scanned area, not of level 0."""

import json
import math
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
import shapely.geometry

from coverslip.core.errors import CoverslipError, suggest
from coverslip.core.files import atomic
from coverslip.core.hashing import files_below
from coverslip.core.packed import may_hold
from coverslip.slides.shapes import shape_table, squares
from coverslip.slides.source import Box, Grid

JSON_SUFFIXES, PACKED_SUFFIXES = (".geojson", ".json"), (".gz", ".zip")
_CHUNK = 20_000
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
PALETTE = [
    (0, 114, 178),
    (213, 94, 0),
    (0, 158, 115),
    (240, 228, 66),
    (204, 121, 167),
    (86, 180, 233),
    (230, 159, 0),
]


def colours(labels: pd.Series) -> dict[str, tuple[int, int, int]]:
    """Assign each label a colour. Categorical labels get the same one on every slide."""
    names = labels.astype("category").cat.categories
    return {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(names)}


def tile_shapes(grid: Grid, measurements: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Build a shape table of a grid's tiles, with a column for each measurement."""
    return shape_table(squares(grid.coords, grid.size0), "", **measurements)


def _features(table: pd.DataFrame, kind: str, bounds: Box, seed: str) -> Iterator[str]:
    classes = {n: {"name": n, "color": rgb} for n, rgb in colours(table["label"]).items() if n}
    first = uuid.uuid5(uuid.NAMESPACE_OID, f"{seed}/{kind}").int >> 40 << 40
    for start in range(0, len(table), _CHUNK):
        rows = table.iloc[start : start + _CHUNK]
        moved = shapely.transform(rows["shape"].to_numpy(), lambda xy: (xy - bounds[:2]).round(2))
        numbers = rows.select_dtypes("number").astype(float).round(6)
        each = zip(
            shapely.to_geojson(moved),
            rows["label"],
            rows["name"],
            numbers.to_numpy().tolist(),
            strict=True,
        )
        keys = list(numbers)
        for index, (geometry, label, name, values) in enumerate(each, start):
            finite = {k: v for k, v in zip(keys, values, strict=True) if math.isfinite(v)}
            properties = {"objectType": kind, "measurements": finite}
            properties |= ({"classification": classes[label]} if label else {}) | (
                {"name": name} if name else {}
            )
            yield (
                f'{{"type":"Feature","id":"{uuid.UUID(int=first + index)}",'
                f'"geometry":{geometry},"properties":{json.dumps(properties)}}}'
            )


def write_objects(path: Path, objects: Mapping[str, pd.DataFrame], bounds: Box) -> None:
    """Write shapes by object type (`annotation`, `detection`, `tile`), a few at a time.

    Measurements that are not finite are left out.
    """
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        separator = "\n"
        for kind, table in objects.items():
            for feature in _features(table, kind, bounds, path.stem):
                file.write(separator + feature)
                separator = ",\n"
        file.write("]}\n")


def _nested(value: Any) -> Any:
    """Read a property that GeoPandas or a GIS may have saved again as the text of its JSON."""
    return json.loads(value) if isinstance(value, str) and value[:1] in ("{", "[") else value


def _class_name(classification: Any) -> str:
    """Read a class: QuPath's object, or a name or list of names, as scripts write it."""
    if isinstance(classification := _nested(classification) or "", dict):
        classification = classification.get("name") or classification.get("names", "")
    return ": ".join(classification) if isinstance(classification, list) else str(classification)


def _rows(features: list[Any]) -> Iterator[dict[str, Any]]:
    for feature in features:
        properties = feature.get("properties") or {}
        values = _nested(properties.get("measurements")) or {}
        if isinstance(values, list):
            values = {entry["name"]: entry["value"] for entry in values}
        legacy = "tile" if feature.get("id") == "PathTileObject" else "annotation"
        kind = properties.get("objectType") or properties.get("object_type") or legacy
        if kind != "root":
            yield values | {
                "shape": shapely.geometry.shape(
                    feature.get("nucleusGeometry") or feature.get("geometry") or feature
                ),
                "label": _class_name(properties.get("classification")),
                "name": properties.get("name") or "",
                "kind": kind,
            }
        yield from _rows(_nested(properties.get("childObjects")) or [])


def read_objects(document: Any, bounds: Box) -> pd.DataFrame:
    """Read the shapes of a feature collection, array or single feature, old or new in format.

    `kind` is each one's object type. For a cell with a nucleus, the shape is the nucleus.
    """
    features = document if isinstance(document, list) else document.get("features", [document])
    table = pd.DataFrame(_rows(features)) if features else shape_table([], "", kind="")
    moved = shapely.transform(table["shape"].to_numpy(), lambda xy: xy + bounds[:2])
    return table.assign(shape=moved)


def _image_names(export: Path) -> list[str]:
    """List the slide ids that an export may be for. QuPath may keep the image's extension."""
    name = re.sub(r"(\.(geo)?json)?(\.gz|\.zip)?$", "", export.name.casefold(), count=1)
    return [name, Path(name).stem, Path(name).stem.removesuffix(".ome")]


def exports_in(folder: Path, slide_ids: Iterable[str]) -> dict[str, Path]:
    """Map slide ids to their exports in a folder. Every export must match a slide."""
    ids, found = {name.casefold(): name for name in slide_ids}, {}
    for path in (own for own in files_below(folder) if may_hold(own, JSON_SUFFIXES)):
        name = next((ids[own] for own in _image_names(path) if own in ids), None)
        if name is None or name in found:
            raise CoverslipError(
                f"{path} is not the one file of a slide. {suggest(path.stem, list(ids.values()))}"
            )
        found[name] = path
    if not found:
        raise CoverslipError(f"{folder} holds no file named <slide>.geojson.")
    return found
