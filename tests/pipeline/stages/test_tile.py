import re

import cv2
import yaml

from coverslip.demo.pyramid import write_pyramid
from coverslip.pipeline.data.loading import load_data
from support import projects, studies


def test_a_studys_tissue_outlines_recut_their_slides(tmp_path, tiny_weights):
    studies.write_table(tmp_path, studies.write_patchworks(tmp_path, 30))
    first = min(tmp_path.glob("data/slides/*"))
    (tmp_path / "tissue").mkdir()
    (tmp_path / f"tissue/{first.name}.geojson").write_text("[]")
    project = projects.write_study(
        tmp_path,
        cohort={"features": None, "slides": "data/slides", "tissue": "tissue"},
        tiling={"mpp": 2, "tile_px": 32},
        split={"test_fraction": 0},
    )
    projects.run_stages(project, "tile")
    slides = yaml.safe_load((project.work("s") / "tiles/index.json").read_text())["slides"]
    assert [name for name, own in slides.items() if not own["tiles"]] == [first.stem]


def test_a_blurred_slide_is_left_out_with_its_reason_and_counted_by_hospital(tmp_path, tiny):
    studies.write_table(tmp_path, studies.write_patchworks(tmp_path, 30))
    spoilt = cv2.GaussianBlur(studies.patchwork(2, 0.9), (0, 0), 3)
    write_pyramid(tmp_path / "data/slides/PAT00002.tiff", spoilt, 2.0, (1,))
    project = projects.write_study(
        tmp_path,
        cohort={"features": None, "slides": "data/slides"},
        tiling={"mpp": 2, "tile_px": 32},
        encoder={"name": tiny.name, "input_px": 32},
        split={"test_fraction": 0},
    )
    projects.run_stages(project, "embed")
    assert load_data(project, project.study("s"))[0].left_out == {"PAT00002": "poor quality"}
    page = (project.results("s") / "masks.html").read_text()
    rows = re.findall(r"<tr><th>(\w)</th><td>(\d+)</td><td>\d+</td><td>(\d+)</td>", page)
    assert rows == [("B", "14", "1"), ("A", "16", "0")]
    assert re.findall(r"<b>(PAT\d+)", page)[0] == "PAT00002"
