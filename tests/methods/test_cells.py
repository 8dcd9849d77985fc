import json

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

import coverslip
from coverslip.demo.pyramid import write_pyramid
from coverslip.demo.writing import write_labels
from coverslip.methods.pdl1_tps.counting import count, scores, treatment
from coverslip.methods.pdl1_tps.outcome import ScoreOutcome
from coverslip.methods.pdl1_tps.settings import Pdl1Settings
from coverslip.methods.tile_label.predictor import TileClassifier
from coverslip.pipeline.data.loading import load_data
from coverslip.slides import qupath, shapes
from coverslip.slides.source import Box
from coverslip.stats.matching import matches
from support import projects, studies


def model_of(project):
    return coverslip.Model(project.work("s") / "model")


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


def test_only_annotated_regions_count_and_a_predictor_sees_none_of_their_labels(
    tmp_path, tiny_weights
):
    project = studies.cell_detection(tmp_path, tiny_weights)
    labels = tmp_path / "data/labels"
    write_labels(
        labels / "PAT00000.geojson", shapes.shape_table([shapely.box(0, 0, 64, 64)], "ROI"), 1
    )
    (labels / "PAT00001.csv").unlink()
    projects.run_stages(project, "tile")
    cohort, data = load_data(project, project.study("s"))
    patient = data.of(["PAT00000"])
    windows = patient.patch_set("cells")
    assert len(windows.labels_of_slide("cells", 0)) == 16
    assert cohort.left_out == {"PAT00001": "no annotations"}
    assert "48 marked cells lie in no region, and are not used." in cohort.notes
    (case,) = patient.cases()
    assert set(case.slides[0].patches("cells")) == {"pixels", "origins", "valid"}  # no label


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


# Four tiles, each with 40 negative, 10 positive and 5 immune cells in its first quarter.
KINDS, QUARTERS = np.tile(np.repeat([0, 1, 2], [40, 10, 5]), 4), np.repeat([0, 4, 8, 12], 55)
CALLED = {
    name: np.repeat(np.array(classes)[:, None], 4, axis=1)
    for name, classes in {
        "tumour_tiles": [1, 1, 1, 0],
        "immune_filter": [0, 0, 1, 0],
        "small_tiles": [3, 1, 2, 0],
    }.items()
}


def scored(workflow, **settings):
    chosen = Pdl1Settings(**settings)
    return scores(
        count(KINDS, QUARTERS, treatment(workflow, CALLED), chosen),
        chosen,
        ScoreOutcome(column="tps", cutoffs=(1, 15, 50)),
    )


@pytest.mark.parametrize(("workflow", "positive"), [("M1", 30), ("M2", 20), ("M3", 10)])
def test_the_workflows_count_as_the_paper_says(workflow, positive):
    row = scored(workflow)
    assert row["score"] == pytest.approx(100 * positive / (120 + positive))
    assert row["combined"] == pytest.approx(100 * 45 / (120 + positive))
    assert row["removed"] == 30 - positive
    assert row["score_low"] < row["score"] < row["score_high"]
    assert "crosses 15" in row["flag"]


def test_too_few_tumour_cells_give_no_score():
    assert np.isnan(scored("M1", min_tumour_cells=151)["score"])


def test_weights_give_an_h_score():
    assert scored("M1", min_tumour_cells=150, weights={"TC+": 3})["score"] == pytest.approx(60)


def test_a_slide_with_few_cells_is_not_evaluable_and_says_how_many(trained, tmp_path):
    write_pyramid(tmp_path / "few.tiff", studies.dots(5, size=(64, 96))[0], 1.0, (1,))
    (row,) = coverslip.predict(
        model_of(trained("pdl1-tps")), tmp_path / "few.tiff", tmp_path / "out"
    ).itertuples()
    assert (row.status, np.isnan(row.score)) == ("not evaluable", True)
    assert f"{row.tumour_cells} tumour cells, under 20" in row.reason


def test_a_reused_detector_is_not_retrained_and_its_patients_are_never_held_out(
    trained, tmp_path, tiny_weights, monkeypatch
):
    lender = trained("cell-detection")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", lender.location.uri)
    studies.pdl1_tps(tmp_path, tiny_weights)
    study = coverslip.Project(tmp_path).study("s").resolved()
    changes = {
        "reuse": {"detector": "s/1"},
        "split": {"salt": "other"},
        "model": {"workflow": "M1", "compare": False},
    }
    project = projects.write_study(tmp_path, study, "reusing", **changes)
    projects.run_stages(project, "evaluate", "reusing")
    model = coverslip.Model(project.work("reusing") / "model")
    taught = load_data(lender, lender.study("s"))[0].split.folds["test"].train
    assert all(
        (model.part("detector").arrays[k] == v).all()
        for k, v in model_of(lender).part("network").arrays.items()
    )
    assert not model.part("small_tiles").arrays
    assert not set(taught) & set(
        pd.read_csv(project.results("reusing") / "predictions.csv")["patient"]
    )
    projects.write_study(tmp_path, study, "reusing", **changes | {"tiling": {"mpp": 0.5}})
    assert "change tiling to match" in projects.cli(tmp_path, "check", "reusing", status=1)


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
