"""What every method must do. A new method joins by adding a small study to `STUDIES`."""

import json
import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import coverslip
from coverslip.cohort.splits import TEST
from coverslip.contract.slide_input import SlideInput
from coverslip.inference.model import Model
from coverslip.methods.catalogue import BUILT_IN
from coverslip.pipeline.data.loading import load_data
from coverslip.pipeline.registry import open_study_registry
from coverslip.training.crossval import train_model
from coverslip.training.trainer import Trainer
from support import projects
from support.slides import write_scene


@pytest.fixture(scope="module", params=BUILT_IN)
def project(request, trained):
    return trained(request.param)


def test_parts_and_spaces_name_real_settings(project):
    study = project.study("s")
    for spec in study.setup.parts.values():
        keys = [*spec.settings, *spec.space]
        assert list(study.model_settings.subset(keys)) == list(dict.fromkeys(keys))
        assert {key.partition(".")[0] for key in spec.space} <= set(spec.settings)


def test_results_have_the_promised_form_and_the_method_learns(project):
    study = project.study("s")
    cohort, data = load_data(project, study)
    table = pd.read_csv(project.results("s") / "predictions.csv", dtype={"fold": str})
    primary = json.loads((project.results("s") / "metrics.json").read_text())["primary"]
    held_out = {patient for fold in cohort.split.folds.values() for patient in fold.held_out}
    assert list(table)[:3] == ["patient", "fold", "score"]
    assert len(table) == len(data.of(held_out).units)
    assert set(table["patient"][table["fold"] == TEST]) == set(cohort.split.test_set)
    assert list(primary) == ["name", "value", "low", "high"]
    assert study.outcome.task().chance < primary["low"] <= primary["value"] <= primary["high"]


def test_the_report_explains_and_loads_nothing_from_elsewhere(project):
    page = (project.results("s") / "report.html").read_text()
    assert page.count("data:image/jpeg") >= 2
    assert "could not be" not in page
    assert not re.search(r"https?://|<script|src=\"(?!data:)", page)


def test_the_model_holds_no_pickle_and_no_patient_id(project):
    files = [path for path in (project.work("s") / "model").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors"}
    assert not any(b"PAT000" in path.read_bytes() for path in files)


def test_held_out_labels_shape_nothing_and_training_repeats(project, tmp_path):
    study = project.study("s")
    cohort, data = load_data(project, study)
    name = next(iter(cohort.split.folds))
    hidden, units = cohort.split.test_set + cohort.split.folds[name].held_out, data.units.copy()
    rows = units["patient"].isin(hidden)
    for column in study.outcome.required:
        units.loc[rows, column] = np.roll(units.loc[rows, column], 1)
    other = next((slide for slide in data.slides if slide.patient not in hidden), None)
    slides = [
        replace(slide, annotation=other.annotation, job=replace(slide.job, sets=other.job.sets))
        if slide.patient in hidden
        else slide
        for slide in data.slides
    ]
    assert not (units.equals(data.units) and slides == data.slides)
    settings = dict.fromkeys(cohort.split.folds, study.model_settings)
    train_model(
        Trainer(study.method),
        replace(data, units=units, slides=slides),
        cohort.split,
        settings,
        tmp_path,
    )
    for part in study.setup.parts:
        path = f"weights/{name}.{part}.safetensors"
        assert (tmp_path / path).read_bytes() == (project.work("s") / "model" / path).read_bytes()


def test_the_champion_scores_a_raw_slide_with_nothing_but_itself(project, tmp_path):
    assert "is the champion" in projects.cli(project.root, "promote", "s")
    slide = next(project.root.glob("data/slides/PAT00001.*"), None) or write_scene(
        tmp_path / "PAT00001.tiff", mpp=2.0
    )
    (project.root / "weights").rename(project.root / "weights-gone")
    try:
        model = coverslip.load_model("s", project=project.root)
        table = coverslip.predict(
            model, slide, tmp_path / "out", project.study("s").cohort.mpp, allow_unfamiliar=True
        )
    finally:
        (project.root / "weights-gone").rename(project.root / "weights")
    (row,) = table.itertuples()
    assert (row.status, row.model, row.model_hash) == ("scored", "s/1", model.hash)
    assert np.isfinite(row.score)
    assert model.task.format_prediction(table.iloc[0])
    assert json.loads((tmp_path / "out/PAT00001.geojson").read_text())["features"]
    assert list((tmp_path / "out").glob("PAT00001.*.png"))


@pytest.mark.parametrize("method", ["receptor-status", "key-features"])
def test_pooling_a_patient_reads_no_slide_again(method, trained, tmp_path, monkeypatch):
    project = trained(method)
    model, slides = Model(project.work("s") / "model"), sorted(project.root.glob("data/slides/*"))
    options = {"patient_from_slide": "^(PAT)", "allow_unfamiliar": True}
    with mock.patch.object(SlideInput, "sample", autospec=True, side_effect=SlideInput.sample) as s:
        kept = model.predict(slides[:2], tmp_path / "a", **options).patients.iloc[0]
    assert s.call_count == kept["slides"] == 2
    monkeypatch.setattr(SlideInput, "cached", lambda self, work: work())
    fresh = model.predict(slides[:2], tmp_path / "b", **options).patients.iloc[0]
    assert kept["score"] == fresh["score"]


def test_every_method_logs_under_the_same_names(project):
    with open_study_registry(project, "s") as models:
        run = models.registry.client.get_run(models.candidate().run_id)
    assert {"primary", "primary_low", "primary_high"} <= set(run.data.metrics)
    assert any(name.endswith("val_loss") for name in run.data.metrics)
    assert {"method", "primary_metric", "seed"} <= set(run.data.params)
    assert {"data.dataset", "split", "mlflow.source.git.commit", "model_hash"} <= set(run.data.tags)
