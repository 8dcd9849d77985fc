import cv2
import numpy as np
import pandas as pd
import pytest

import coverslip
from coverslip.demo.pyramid import write_pyramid
from coverslip.slides.settings import Tiling
from support import projects
from support.networks import save_tiny
from support.projects import model_of, write_bag
from support.slides import PINK, glass, scene, write_scene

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


def test_an_artefact_is_flagged_alike_from_slide_and_bag_and_a_ruined_slide_declines_its_patient(
    pixels_model, tmp_path, tiny
):
    clean = scene(500, mpp=2.0)
    inked = cv2.line(clean.copy(), (200, 0), (210, 130), (30, 60, 180), 30)
    slides = {"a-1": clean, "b-1": inked, "c-1": clean[::-1], "c-2": cv2.blur(clean, (9, 9))}
    for name, image in slides.items():
        write_pyramid(tmp_path / "in" / f"{name}.tiff", image, 2.0)
    embedded = coverslip.embed(tmp_path / "in", tmp_path / "bags", tiny, TILING)
    assert embedded["status"].tolist() == ["ok", "ok", "ok", "declined"]
    raw, bags = (
        pixels_model.predict(tmp_path / name, tmp_path / f"{name}-out", patient_from_slide="^(.)")
        for name in ("in", "bags")
    )
    pd.testing.assert_frame_equal(raw.patients, bags.patients)
    a, b, c = raw.patients.itertuples()
    assert (a.status, a.tissue_lost, a.flag) == ("scored", 0, "")
    assert (b.status, b.flag) == ("scored", f"{b.tissue_lost:.0%} of the tissue was left out (pen)")
    assert (c.status, c.tissue_lost > 0.5) == ("not evaluable", True)
    assert "c-2" in c.reason
    drawn = sorted(path.name for path in (tmp_path / "in-out").glob("*.quality.png"))
    assert drawn == ["b-1.quality.png", "c-2.quality.png"]


def test_one_odd_tile_is_flagged_with_its_place_though_the_slide_is_familiar(model, tmp_path):
    features = np.random.default_rng(1).normal(size=(80, 12))
    write_bag(tmp_path / "plain.h5", features, 256)
    features[6, 5] = 30
    write_bag(tmp_path / "spotted.h5", features, 256)
    table = model.predict(tmp_path).slides
    assert table["status"].tolist() == ["scored"] * 2
    assert table["flag"].tolist() == [
        "",
        "1% of the tiles are unfamiliar, most of all at x 384, y 640",
    ]


def test_an_earlier_model_takes_todays_tiles_and_todays_refuses_earlier_ones(pixels_model):
    today = pixels_model.recipe
    earlier = today.model_copy(update={"tiling_version": 1})
    old_model = coverslip.Model(pixels_model.folder, recipe=earlier)
    for recipe in (earlier, today):
        old_model.require_recipe(recipe, "a.h5")
    with pytest.raises(coverslip.CoverslipError, match="cut by an earlier Coverslip"):
        pixels_model.require_recipe(earlier, "a.h5")
    coarser = today.model_copy(update={"tiling": Tiling(mpp=4, tile_px=64)})
    with pytest.raises(coverslip.CoverslipError, match="mpp is 4"):
        old_model.require_recipe(coarser, "a.h5")
