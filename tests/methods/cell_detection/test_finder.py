import json

import numpy as np
import pytest
from PIL import Image

import coverslip
from coverslip.demo.pyramid import write_pyramid
from coverslip.slides import qupath, shapes
from coverslip.slides.source import Box
from coverslip.stats.matching import matches
from support import studies
from support.projects import model_of


@pytest.mark.parametrize("mpp", [1.0, 0.77])
def test_each_cell_is_found_once_across_the_seams_and_in_place(trained, tmp_path, mpp):
    image, cells = studies.dots(99, size=(640, 1600))
    resized = np.asarray(Image.fromarray(image).resize((round(1600 / mpp), round(640 / mpp))))
    write_pyramid(tmp_path / "big.tiff", resized, mpp, (1,))
    table = coverslip.predict(
        model_of(trained("cell-detection")),
        tmp_path / "big.tiff",
        tmp_path / "out",
        allow_unfamiliar=True,
    )
    found = qupath.read_objects(
        json.loads((tmp_path / "out/big.geojson").read_text()), Box(0, 0, 0, 0)
    )
    xy = shapes.centres(found["shape"]) * mpp
    on_seams = [p[(np.abs(p - 512) < 10).any(axis=1)] for p in (xy, cells[["x", "y"]].to_numpy())]
    assert table["cells"][0] == len(found) == pytest.approx(len(cells), rel=0.01)
    assert matches(xy, cells[["x", "y"]].to_numpy(), 3) > 0.98 * len(cells)
    assert len(on_seams[0]) == pytest.approx(len(on_seams[1]), rel=0.1)
