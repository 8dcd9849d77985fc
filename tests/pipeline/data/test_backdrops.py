"""Another tool's bags, with their slides beside them."""

import json
import shutil

import cv2
import h5py
import numpy as np
import pytest
import yaml

from coverslip.contract.slide_input import SlideInput
from coverslip.core.errors import CoverslipError
from coverslip.demo.pyramid import write_pyramid
from coverslip.features.backdrop import Backdrop, with_backdrops
from coverslip.features.store import SlideJob
from coverslip.pipeline.stages.plan import plan
from coverslip.slides.discovery import SlideFile
from coverslip.slides.source import SlideError
from support import projects
from support.slides import PINK, glass, write_tiff

DARK = (40, 20, 90)


def picture():
    """Pink, with a dark square at x 64 and y 32, and glass on the right."""
    image = glass(128, 256)
    image[:, :160], image[32:64, 64:96] = PINK, DARK
    return image


def bag_beside_slides(folder, name="a"):
    (file,) = with_backdrops([SlideFile(name, folder / "a.h5")], folder / "slides")
    return file


@pytest.fixture
def pair(tmp_path):
    (tmp_path / "slides").mkdir()
    write_tiff(tmp_path / "slides/A.tiff", picture())  # with no pixel size
    projects.write_bag(tmp_path / "a.h5", np.ones((20, 3)), 32)
    return tmp_path


def test_a_bags_tiles_are_read_from_its_slide(pair):
    slide = SlideInput(SlideJob(bag_beside_slides(pair), "", bag=pair / "a.h5"))
    assert np.array_equal(slide.thumbnail, picture())
    _, tiles = slide.read_tiles(slide.backdrop.grid.coords[[8, 9]], 32, 16)
    assert tiles.mean(axis=(1, 2)) == pytest.approx(np.array([PINK, DARK]), abs=8)


def test_tiles_in_microns_are_placed_by_the_slides_own_pixel_size(tmp_path):
    write_pyramid(tmp_path / "slides/a.tiff", picture(), 2.0, (1,))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(feats=np.ones((2, 3), "f2"), coords=np.array([[0, 0], [128, 64]], "f4"))
        file.attrs.update(unit="um", tile_size_um=64)
    grid = Backdrop.fit(bag_beside_slides(tmp_path)).grid
    assert (grid.coords.tolist(), grid.size0) == ([[0, 0], [64, 32]], 32)


def test_a_slide_that_is_not_the_bags_is_refused(pair):
    with pytest.raises(SlideError, match="b: no slide has this id"):
        Backdrop.fit(bag_beside_slides(pair, "b"))
    with h5py.File(pair / "a.h5", "a") as file:
        file["coords"].attrs.update(level0_width=128, level0_height=64)
    with pytest.raises(SlideError, match="256 by 128 pixels, and its bag's slide had 128 by 64"):
        Backdrop.fit(bag_beside_slides(pair))
    projects.write_bag(pair / "a.h5", np.ones((20, 3)), 64)
    with pytest.raises(SlideError, match="12 of its bag's 20 tiles lie beyond"):
        Backdrop.fit(bag_beside_slides(pair))
    shutil.copy(pair / "slides/A.tiff", pair / "slides/a.svs")
    with pytest.raises(SlideError, match="several slides have this id"):
        Backdrop.fit(bag_beside_slides(pair))


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """PAT00000 has no slide, and PAT00001's is too small."""
    root = tmp_path_factory.mktemp("both")
    table = projects.write_bags(root / "data")
    slide = root / "slide.tiff"
    write_pyramid(slide, cv2.resize(picture(), (2048, 1024)), 1.0, (1, 2))
    write_pyramid(root / "data/slides/PAT00001.tiff", picture(), 1.0, (1,))
    for patient in table["patient"][2:]:
        (root / f"data/slides/{patient}.tiff").hardlink_to(slide)
    return root


def with_slides(root, **changes):
    return projects.write_study(root, cohort={"slides": "data/slides"}, **changes)


@pytest.mark.long
def test_new_and_check_take_both(cohort):
    with_slides(cohort)
    both = ["--slides", "data/slides", "--features", "data/bags"]
    projects.cli(cohort, "new", "n", "--table", "data/table.csv", *both)
    drafted = yaml.safe_load((cohort / "pipelines/n.yaml").read_text())
    assert drafted["cohort"].items() >= {"features": "data/bags", "slides": "data/slides"}.items()
    said = projects.cli(cohort, "check", "s")
    assert "60 of 60 patients can run" in said and "58 of 60 bags fit a slide" in said
    assert "PAT00000: no slide" in said and "PAT00001.tiff: it has 256 by 128" in said


def test_adding_slides_changes_only_the_pictures_fingerprint(cohort):
    def fingerprints(project):
        plan(project)
        paths = (cohort / ".coverslip/plan/s").glob("*.json")
        return {path.stem: json.loads(path.read_text()).get("inputs") for path in paths}

    before, after = fingerprints(projects.write_study(cohort)), fingerprints(with_slides(cohort))
    assert [stage for stage in before if before[stage] != after[stage]] == ["explain"]


def test_tissue_outlines_do_not_go_with_bags(cohort):
    project = projects.write_study(cohort, cohort={"slides": "data/slides", "tissue": "outlines"})
    with pytest.raises(CoverslipError, match="not with features"):
        project.study("s")


@pytest.mark.long
def test_the_report_and_predict_draw_over_tissue(cohort, tmp_path):
    def has_tissue(path):
        return (np.abs(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) - np.array(PINK)) < 6).all(2)

    projects.run_stages(project := with_slides(cohort), "explain")
    figures = list(project.results("s").glob("explanations/*.jpg"))
    assert max(has_tissue(path).mean() for path in figures) > 0.1
    bags = [cohort / f"data/bags/PAT0000{k}.h5" for k in (0, 2)]
    model = projects.model_of(project)
    found = model.predict(bags, tmp_path, slide_folder=cohort / "data/slides").slides
    assert found["score"].tolist() == model.predict(bags).slides["score"].tolist()
    assert ["without tissue" in reason for reason in found["reason"]] == [True, False]
    heatmap = cv2.imread(str(next(tmp_path.glob("PAT00002.*.png"))))
    assert heatmap.shape[1] == 2 * (len(heatmap) - 40)  # the slide's shape, above a legend
