import json
import shutil

import numpy as np
import pytest
import shapely

import coverslip
from coverslip.features.bags import read_grid
from coverslip.slides.source import SlideError
from support.mirax import write_mirax
from support.projects import cli
from support.slides import PINK, glass, read


@pytest.fixture
def mirax(tmp_path):
    image = glass(768, 1024)
    image[256:512, 512:768] = PINK
    return write_mirax(tmp_path / "lames é" / "Case 1.mrxs", image, 0.5)


def test_tiles_are_placed_in_level_0_and_exported_from_the_scanned_corner(mirax, tmp_path, tiny):
    with coverslip.open_slide(mirax) as slide:
        assert (slide.mpp, slide.bounds) == (0.5, (1024, 2048, 1024, 768))
        assert (read(slide, [(0, 0)], 256, 256) == 255).all()
    table = coverslip.embed(mirax.parent, tmp_path / "bags", tiny)
    assert table[["slide", "status"]].to_numpy().tolist() == [["Case 1", "ok"]]
    assert read_grid(tmp_path / "bags/Case 1.h5").coords.tolist() == [[1536, 2304]]

    cli(tmp_path, "tissue", mirax, "--out", "tissue")
    (outline,) = json.loads((tmp_path / "tissue/Case 1.geojson").read_text())["features"]
    bounds = shapely.geometry.shape(outline["geometry"]).bounds
    assert np.abs(np.subtract(bounds, (512, 256, 768, 512))).max() <= 16
    coverslip.embed(mirax, tmp_path / "again", tiny, tissue=tmp_path / "tissue")
    assert read_grid(tmp_path / "again/Case 1.h5").coords.tolist() == [[1536, 2304]]


def test_without_its_folder_its_thumbnail_is_not_taken_for_the_slide(mirax):
    shutil.rmtree(mirax.with_suffix(""))
    with pytest.raises(SlideError, match="folder 'Case 1'"):
        coverslip.open_slide(mirax, fallback_mpp=0.5)
