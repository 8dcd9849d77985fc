import gzip
import zipfile

import numpy as np

from coverslip.demo.pyramid import write_pyramid
from coverslip.pipeline.data.validation import validate_cohort
from coverslip.slides.shapes import load_shapes
from support import projects, studies
from support.annotations import geojson, halo, halo_region, ndpa, ndpa_outline, square
from support.slides import glass


def test_check_names_each_bad_file_of_marked_cells(tmp_path, tiny_weights):
    studies.cell_detection(tmp_path, tiny_weights)
    labels = tmp_path / "data/labels"
    for number, text in {2: "", 3: "x,y,class\n1,1,TX", 4: "x,y,class\n900,1,TC+"}.items():
        (labels / f"PAT0000{number}.csv").write_text(text)
    said = projects.cli(tmp_path, "check", "s", status=1)
    assert all(
        words in said
        for words in (
            "PAT00002.csv cannot be read",
            "PAT00003.csv: the class 'TX'",
            "PAT00004.csv: 1 of 1",
        )
    )


def test_each_viewers_file_finds_its_slide_among_the_slides(tmp_path):
    folder, outline = tmp_path / "data/slides", square(10, 20, 30)
    for number in range(4):
        write_pyramid(folder / f"S{number}.tiff", glass(100, 200, 200 + number), 2.0, (1,))
    from_centre = (np.array(outline) - (100, 50)) * 2000
    (folder / "S0.tiff.ndpa").write_text(ndpa(("a", "freehand", ndpa_outline(from_centre))))
    (folder / "S1.annotations").write_text(halo(a=halo_region(outline)))
    (folder / "S2.geojson.gz").write_bytes(gzip.compress(geojson(b=outline).encode()))
    (folder / "S2.tiff.gz").write_bytes(gzip.compress((folder / "S2.tiff").read_bytes()))
    with zipfile.ZipFile(folder / "S3.zip", "w") as archive:
        archive.writestr("S3.geojson", geojson(b=outline))
    study = {
        "method": "tile-label",
        "cohort": {"slides": "data/slides", "group_by": "file"},
        "annotations": {"folder": "data/slides"},
        "outcome": {"classes": ["a", "b"]},
        "tiling": {"mpp": 2, "tile_px": 16},
    }
    project = projects.write_study(tmp_path, study)
    cohort = validate_cohort(project, project.study("s"), split=False).require()
    found = [load_shapes(project.store("slides") / name) for name in cohort.slides["annotation"]]
    assert [own["shape"][0].bounds for own in found] == 4 * [(10, 20, 40, 50)]
