"""What every method must do. A new method joins by adding a small study to `STUDIES`."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import coverslip
from coverslip.cohort.splits import TEST
from coverslip.methods.catalogue import BUILT_IN
from coverslip.methods.crossval import train_model
from coverslip.methods.model import Model
from coverslip.methods.parts import Fitter
from coverslip.pipeline.models import open_models
from coverslip.pipeline.outputs import load_data
from support import projects
from support.slides import scene, write_scene


def slide_label(root, weights):
    rows = [(f"PAT{n:05d}", "AB"[n // 2 % 2], ["neg", "pos"][n % 2]) for n in range(64)]
    for number, (patient, _, _) in enumerate(rows):
        write_scene(root / "data/slides" / f"{patient}.tiff", number, 5 * (number % 2), mpp=2.0)
    pd.DataFrame(rows, columns=["patient", "site", "status"]).to_csv(
        root / "data/table.csv", index=False
    )
    return projects.write_study(
        root,
        cohort={"features": None, "slides": "data/slides"},
        tiling={"mpp": 2, "tile_px": 64},
        encoder={"name": str(weights), "input_px": 64},
        model={"batch_size": 8},
    )


def tile_label(root, weights):
    rng, stroma = np.random.default_rng(0), scene(nests=0, mpp=2.0)
    for number in range(160):
        x, y = rng.integers(110, 200, 2)
        tile = stroma[y : y + 32, x : x + 32] // (1 + number % 2)
        path = (
            root / "data/tiles" / ["neg", "pos"][number % 2] / f"PAT{number // 4:05d}_{number}.png"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(tile).save(path)
    study = {
        "method": "tile-label",
        "cohort": {"tiles": "data/tiles", "mpp": 2, "patient_from_slide": r"^(PAT\d+)"},
        "outcome": {"classes": ["neg", "pos"]},
        "split": {"folds": 2, "test_fraction": 0.4},
        "model": {"backbone": str(weights), "epochs": 8, "batch_size": 8, "learning_rate": 0.01},
    }
    return projects.write_study(root, study)


STUDIES = {"slide-label": slide_label, "tile-label": tile_label}


@pytest.fixture(scope="module", params=BUILT_IN)
def project(request, tmp_path_factory, tiny_weights):
    root = tmp_path_factory.mktemp("contract")
    project = STUDIES[request.param](root, shutil.copytree(tiny_weights, root / "weights"))
    (root / "registry/s").mkdir(parents=True)
    (root / "registry/s/policy.yaml").write_text(
        "{min_patients: 5, min_events: 3, max_calibration_error: 0.5}"
    )
    projects.commit(root)
    projects.run_stages(project)
    return project


def test_parts_and_spaces_name_real_settings(project):
    method = project.study("s").method
    for spec in method.parts.values():
        assert set(spec.space) <= set(spec.settings) <= set(method.settings_type.model_fields)


def test_results_have_the_promised_form_and_the_method_learns(project):
    cohort, _ = load_data(project, project.study("s"))
    table = pd.read_csv(project.results("s") / "predictions.csv", dtype={"fold": str})
    primary = json.loads((project.results("s") / "metrics.json").read_text())["primary"]
    assert list(table)[:3] == ["patient", "fold", "score"]
    assert len(table) == len(cohort.units)
    assert set(table["patient"][table["fold"] == TEST]) == set(cohort.split.sealed)
    assert list(primary) == ["name", "value", "low", "high"]
    assert 0.5 < primary["low"] <= primary["value"] <= primary["high"]


def test_the_report_explains_and_loads_nothing_from_elsewhere(project):
    page = (project.results("s") / "report.html").read_text()
    assert page.count("data:image/jpeg") >= 3
    assert not re.search(r"https?://|<script|src=\"(?!data:)", page)


def test_the_model_holds_no_pickle_and_no_patient_id(project):
    files = [path for path in (project.work("s") / "model").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors"}
    assert not any(b"PAT000" in path.read_bytes() for path in files)


def test_held_out_outcomes_shape_nothing_and_training_repeats(project, tmp_path):
    study = project.study("s")
    cohort, data = load_data(project, study)
    truth = list(study.method.task(study.outcome).truth)
    units = data.units.copy()
    hidden = units["patient"].isin(cohort.split.sealed + cohort.split.folds["0"].held_out)
    units.loc[hidden, truth] = units.loc[hidden, truth].sample(frac=1, random_state=0).to_numpy()
    settings = dict.fromkeys(cohort.split.folds, study.model)
    train_model(Fitter(study.method), replace(data, units=units), cohort.split, settings, tmp_path)
    for part in study.method.parts:
        same = {
            fold: (tmp_path / name).read_bytes()
            == (project.work("s") / "model" / name).read_bytes()
            for fold in ("0", "1")
            for name in [f"weights/{fold}.{part}.safetensors"]
        }
        assert same["0"]
    assert (
        Model(tmp_path)
        .held_out(data)["score"]
        .ne(Model(project.work("s") / "model").held_out(data)["score"])
        .any()
    )


def test_the_champion_scores_a_raw_slide_with_nothing_but_itself(project, tmp_path):
    assert "is the champion" in projects.cli(project.root, "promote", "s")
    (project.root / "weights").rename(project.root / "weights-gone")
    try:
        model = coverslip.load_model("s", project=project.root)
        slide = write_scene(tmp_path / "new.tiff", seed=999, mpp=2.0)
        (row,) = coverslip.predict(
            model, slide, tmp_path / "out", allow_unfamiliar=True
        ).itertuples()
    finally:
        (project.root / "weights-gone").rename(project.root / "weights")
    assert (row.status, row.model, row.model_hash) == ("scored", "s/1", model.hash)
    assert np.isfinite(row.score)
    assert json.loads((tmp_path / "out/new.geojson").read_text())["features"]
    assert list((tmp_path / "out").glob("new.*.png"))


def test_every_method_logs_under_the_same_names(project):
    with open_models(project, "s") as models:
        run = models.registry.client.get_run(models.candidate().run_id)
    assert {"primary", "primary_low", "primary_high", "val_loss"} <= set(run.data.metrics)
    assert {"method", "primary_metric", "seed"} <= set(run.data.params)
    assert {"data.dataset", "split", "mlflow.source.git.commit", "model_hash"} <= set(run.data.tags)
