import json

import numpy as np
import pytest
import shapely

import coverslip
from coverslip.demo.pyramid import write_pyramid
from coverslip.demo.writing import write_labels
from coverslip.methods.tile_label.predictor import TileClassifier
from coverslip.pipeline.data.loading import load_data
from coverslip.slides import shapes
from support import projects, studies
from support.projects import model_of


def test_tiles_are_cut_from_outlines_and_a_slide_is_covered_by_crops(tmp_path, tiny_weights):
    for number in range(16):
        image = np.full((192, 256, 3), studies.PINK, "u1")
        image[:128, 128:] = studies.PURPLE
        write_pyramid(
            tmp_path / f"data/slides/{number}.tiff", studies.noisy(image, number), 2.0, (1,)
        )
        drawn = shapes.shape_table(
            [shapely.box(0, 0, 256, 128), shapely.box(128, 0, 256, 128)], ["normal", "Tumor"]
        )
        write_labels(tmp_path / f"data/labels/{number}.geojson", drawn, 1)
    study = {
        "method": "tile-label",
        "cohort": {"slides": "data/slides", "group_by": "file"},
        "annotations": {"folder": "data/labels", "names": {"tumor": "tumour"}},
        "outcome": {"classes": ["normal", "tumour"]},
        "tiling": {"mpp": 2, "tile_px": 64},
        "split": {"folds": 0, "test_fraction": 0.3},
        "model": {
            "backbone": str(tiny_weights),
            "crop_px": 32,
            "epochs": 2,
            "epoch_tiles": 200,
            "batch_size": 8,
            "learning_rate": 0.01,
        },
    }
    project = projects.write_study(tmp_path, study)
    projects.run_stages(project, "report")
    _, data = load_data(project, project.study("s"))
    own = data.of(["0"]).units
    assert own["label"].tolist() == ["normal", "normal", "tumour", "tumour"] * 2
    assert [tile[..., 0].mean() < 150 for tile in data.of(["0"]).tiles()] == (
        own["label"] == "tumour"
    ).tolist()
    table = coverslip.predict(
        model_of(project), tmp_path / "data/slides/0.tiff", tmp_path / "out", allow_unfamiliar=True
    )
    assert table["share_tumour"][0] == pytest.approx(1 / 3)
    assert len(json.loads((tmp_path / "out/0.geojson").read_text())["features"]) == 48

    tile = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype="u1")
    part = model_of(project).part("network")
    for views, alike in ((1, False), (8, True)):
        probabilities, features = TileClassifier(part, views).run([tile, np.rot90(tile)])
        assert (np.allclose(*np.log(probabilities), 1e-4, 1e-6), len(features)) == (alike, 2)
