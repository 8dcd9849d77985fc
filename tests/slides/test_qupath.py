import json
import uuid

import numpy as np

from coverslip.slides import qupath
from coverslip.slides.settings import Tiling
from coverslip.slides.source import Box, Grid
from coverslip.slides.tiling import plan_tiles
from support.slides import PINK, slide_of

BOUNDS = Box(1000, 2000, 4000, 4000)


def test_tiles_are_exported_from_the_scanned_corner_and_come_back_unchanged(tmp_path):
    grid, path = Grid(np.array([[1500, 2500]]), 256, BOUNDS), tmp_path / "t.geojson"
    tiles = qupath.tile_shapes(grid, {"score": np.array([0.25]), "undefined": np.array([np.nan])})
    qupath.write_objects(path, {"tile": tiles}, BOUNDS)
    (feature,) = json.loads(path.read_text())["features"]
    (ring,) = feature["geometry"]["coordinates"]
    assert ring[0] == ring[-1]
    assert min(ring) == [500, 500]
    assert uuid.UUID(feature["id"])
    assert feature["properties"] == {"objectType": "tile", "measurements": {"score": 0.25}}
    (outline,) = qupath.read_objects(feature, BOUNDS)["shape"]
    assert outline.bounds == (1500, 2500, 1756, 2756)


def test_the_old_form_is_read():
    geometry = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}
    properties = {"measurements": [{"name": "score", "value": 1.0}]}
    feature = {"id": "PathTileObject", "geometry": geometry, "properties": properties}
    assert qupath.read_objects([feature], BOUNDS)[["score", "kind"]].to_numpy().tolist() == [
        [1, "tile"]
    ]


def test_tiles_keep_level_0_coordinates_within_the_scanned_area():
    rgba = np.zeros((3000, 2000, 4), "u1")
    rgba[2000:2512, 1000:1512] = (*PINK, 255)
    slide = slide_of(rgba, 0.5, bounds_x=1000, bounds_y=2000, bounds_width=512, bounds_height=512)
    wanted = [[1000, 2000], [1256, 2000], [1000, 2256], [1256, 2256]]
    assert plan_tiles(slide, Tiling()).coords.tolist() == wanted
