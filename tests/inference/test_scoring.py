import numpy as np
import pandas as pd
import pytest

import coverslip
from coverslip.demo.pyramid import write_pyramid
from coverslip.slides.settings import Tiling
from support import projects
from support.networks import save_tiny
from support.projects import model_of, write_bag
from support.slides import PINK, glass, write_scene

TILING = Tiling(mpp=2, tile_px=64)


def train(root, **changes):
    project = projects.write_study(root, **changes)
    projects.run_stages(project, "evaluate")
    return model_of(project)


@pytest.fixture(scope="module")
def pixels_model(tmp_path_factory, tiny):
    """Trained on bags from `coverslip embed`, which carry their recipe."""
    root = tmp_path_factory.mktemp("pixels")
    table = projects.write_bags(root / "data", 60, bags="unused")
    for number, patient in enumerate(table["patient"]):
        write_scene(root / "slides" / f"{patient}.tiff", number, 4 * (number % 2), mpp=2.0)
    coverslip.embed(root / "slides", root / "data/bags", tiny, TILING)
    return train(root, encoder={"weights": tiny.name})


def test_slides_that_should_get_no_score_get_a_reason(pixels_model, tmp_path):
    crumb, stripes = glass(400, 400), np.full((400, 400, 3), (120, 70, 40), "u1")
    crumb[64:128, 64:128], stripes[::4] = PINK, (230, 200, 20)
    for name, image in {"blank": glass(400, 400), "crumb": crumb, "foreign": stripes}.items():
        write_pyramid(tmp_path / "in" / f"{name}.tiff", image, 2.0)
    write_scene(tmp_path / "in" / "usual.tiff", 500, mpp=2.0)
    table = coverslip.predict(pixels_model, tmp_path / "in", tmp_path / "out").set_index("slide")
    assert table["status"].tolist() == ["not evaluable"] * 3 + ["scored"]
    assert table["score"].isna().tolist() == [True, True, True, False]
    for slide, reason in {
        "blank": "no tissue",
        "crumb": "too little tissue",
        "foreign": "unlike",
    }.items():
        assert table["reason"][slide].startswith(reason)


def test_features_from_another_encoder_of_equal_width_are_refused(pixels_model, tmp_path, tiny):
    slide = write_scene(tmp_path / "s.tiff", 500, mpp=2.0)
    other = tiny.model_copy(update={"name": str(save_tiny(tmp_path / "other", seed=7))})
    rows = {}
    for name, encoder in (("same", tiny), ("other", other)):
        coverslip.embed(slide, tmp_path / name, encoder, TILING)
        rows[name] = coverslip.predict(
            pixels_model, tmp_path / name / "s.h5", tmp_path / f"{name}-out"
        ).iloc[0]
    assert (
        rows["same"]["score"]
        == coverslip.predict(pixels_model, slide, tmp_path / "out")["score"][0]
    )
    assert rows["other"]["status"] == "failed"
    assert "weights_hash" in rows["other"]["reason"]


def test_awkward_ids_stay_distinct_and_five_slides_are_one_patient(tmp_path):
    ids = ["007", "7", "1e5", "NA", "<b>", *map("p{}".format, range(40))]
    rng = np.random.default_rng(0)
    rows = [
        (p, f"{n}-{k}.svs", "ABC"[n % 3], n % 3)
        for n, p in enumerate(ids)
        for k in range(5 if n == 0 else 1)
    ]
    for _, slide, _, grade in rows:
        write_bag(
            tmp_path / "data/bags" / slide.replace(".svs", ".h5"),
            rng.normal(size=(9, 4)) + np.eye(4)[grade] * 2,
        )
    pd.DataFrame(rows, columns=["patient", "slide", "site", "status"]).to_csv(
        tmp_path / "data/table.csv", index=False
    )
    model = train(
        tmp_path,
        cohort={"slide": "slide"},
        outcome={"classes": [2, 0, 1]},
        split={"test_fraction": 0},
        model={"batch_size": 4},
    )
    table = pd.read_csv(
        tmp_path / "results/s/predictions.csv", dtype={"patient": str}, keep_default_na=False
    )
    assert sorted(table["patient"]) == sorted(ids)
    assert model.outcome.classes == ("2", "0", "1")
    assert table.groupby("label")["score"].mean().sort_values().index.tolist() == [2, 0, 1]

    bags = sorted((tmp_path / "data/bags").glob("0-*"))
    scored = coverslip.predict(model, bags, tmp_path / "out", patient_from_slide=r"^(\d+)-")
    assert scored["reason"].str.contains("a heatmap needs `coords`").all()
    assert pd.read_csv(tmp_path / "out/patients.csv")[["slides", "tiles"]].to_numpy().tolist() == [
        [5, 45]
    ]
    slide = write_scene(tmp_path / "raw.tiff")
    assert (
        "another tool's features" in coverslip.predict(model, slide, tmp_path / "out")["reason"][0]
    )
