"""QuPath's GeoJSON. Its origin is the corner of the scanned area, not of level 0."""

import json
import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coverslip.core.files import read_json, write_text
from coverslip.slides.source import Box, Grid


@dataclass(frozen=True)
class Outline:
    """A polygon's outer ring (n, 2) in level-0 pixels, with its measurements."""

    ring: np.ndarray
    measurements: dict[str, float]


def write_tiles(path: Path, grid: Grid, measurements: Mapping[str, np.ndarray]) -> None:
    """Write tiles with a value of each measurement. Values that are not finite are left out."""
    columns = {name: np.round(v.astype(float), 6).tolist() for name, v in measurements.items()}
    features = []
    for index, (x, y) in enumerate((grid.coords - grid.bounds[:2]).tolist()):
        right, bottom = x + grid.size0, y + grid.size0
        values = {name: v[index] for name, v in columns.items() if math.isfinite(v[index])}
        features.append(
            {
                "type": "Feature",
                "id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{path.stem}/{index}")),
                "geometry": {
                    "type": "Polygon",
                    "coordinates": [[[x, y], [right, y], [right, bottom], [x, bottom], [x, y]]],
                },
                "properties": {"objectType": "tile", "measurements": values},
            }
        )
    write_text(path, json.dumps({"type": "FeatureCollection", "features": features}))


def read_outlines(path: Path, bounds: Box) -> list[Outline]:
    """The polygons in a collection, an array of features or one feature, old or new in form."""
    document = read_json(path)
    features = document if isinstance(document, list) else document.get("features", [document])
    outlines = []
    for feature in features:
        values = (feature.get("properties") or {}).get("measurements", {})
        if isinstance(values, list):
            values = {entry["name"]: entry["value"] for entry in values}
        geometry = feature["geometry"]
        shapes = {"Polygon": [geometry["coordinates"]], "MultiPolygon": geometry["coordinates"]}
        outlines += [
            Outline(np.array(rings[0], float) + np.array([bounds.x, bounds.y]), values)
            for rings in shapes.get(geometry["type"], [])
        ]
    return outlines
