"""What a search ranks and remembers. `search` replaces Ray by a loop; `traced` ran Ray itself."""

import json
from unittest import mock

import pytest

from coverslip.mlops.cluster import tuning
from coverslip.mlops.cluster.settings import TuneSettings
from coverslip.pipeline.data.loading import load_data
from coverslip.pipeline.registry import open_study_registry
from coverslip.training.trainer import Trainer
from support import projects
from support.cluster import namespace
from support.studies import init_slide_project

# A learning rate, and its validation losses: one dips and then overfits, one is steady, and one was
# stopped early.
CURVES = {0.004: [0.7, 0.2, 0.9], 0.001: [0.7, 0.5, 0.4], 0.002: [0.7, 0.3]}


@pytest.fixture
def search(tmp_path, monkeypatch):
    projects.write_bags(tmp_path / "data")
    projects.run_stages(project := projects.write_study(tmp_path), "embed")
    study = project.study("s")
    data, searched = load_data(project, study)[1], []

    def fit_part(self, name, data, settings, earlier, on_epoch):
        for epoch, loss in enumerate(CURVES[settings.learning_rate]):
            on_epoch(epoch, {"val_loss": loss})

    def each_trial(job, space, budget):
        for rate in CURVES:
            with mock.patch("ray.tune.report") as report:
                tuning._trial({"learning_rate": rate}, job)
            said = [call.args[0] for call in report.call_args_list]
            curve, loss = [each["row"] for each in said], said[-1]["kept_loss"]
            searched.append({"settings": {"learning_rate": rate}, "curve": curve, "loss": loss})
        return searched[-len(CURVES) :]

    monkeypatch.setattr(Trainer, "fit_part", fit_part)
    monkeypatch.setattr(tuning, "_search_part", each_trial)
    monkeypatch.setattr(tuning, "init_worker", lambda *_: None)

    def run(**model):
        settings = study.model_settings.parse({"epochs": 2, **model}, "the test")
        trainer, budget = Trainer(study.method), TuneSettings(trials=3)
        found = tuning.search(trainer, data, settings, budget, {"cpu": 1}, tmp_path / "searches")
        return found["settings"], len(searched)

    return run


def test_trials_are_ranked_by_the_epoch_that_training_keeps(search):
    assert search(patience=3)[0]["learning_rate"] == 0.004
    assert search(patience=None)[0]["learning_rate"] == 0.001


def test_a_setting_that_no_network_reads_repeats_no_search(search):
    assert search()[1] == 3
    settings, trials = search(referral={"precision": 0.8})
    assert (settings["referral"]["precision"], trials) == (0.8, 3)
    assert search(max_tiles=5)[1] == 6


def test_each_fold_takes_the_best_of_its_own_trials(traced):
    searches = json.loads((traced.work("s") / "tuning.json").read_text())["folds"]
    used = json.loads((traced.work("s") / "model/model.json").read_text())["settings"]
    curves = json.loads((traced.work("s") / "curves.json").read_text())
    assert list(searches) == ["0", "1", "test"]
    for fold, search in searches.items():
        best = min(search["trials"], key=lambda trial: trial["loss"])
        assert best["settings"].items() <= used[fold].items()
        assert "hidden" not in best["settings"]  # the study fixed it
        # Only the fold's own training patients give the same losses as the fit itself.
        assert best["curve"][1] == pytest.approx(curves[fold]["network"][1], rel=1e-3)


def test_each_trial_is_a_nested_run(traced):
    with open_study_registry(traced, "s") as models:
        client, parent = models.registry.client, models.candidate().run_id
        children = client.search_runs(
            [models.registry.experiment("s")], f"tags.mlflow.parentRunId = '{parent}'"
        )
    assert len(children) == 9
    assert all(run.info.status == "FINISHED" and "val_loss" in run.data.metrics for run in children)


@pytest.mark.long
def test_a_search_can_have_a_budget_in_time(tmp_path, tiny_weights):
    project = init_slide_project(
        tmp_path / "p",
        tiny_weights,
        tune={"minutes": 0.2},
        split={"folds": 0, "test_fraction": 0.2},
    )
    with namespace() as space:
        space.run(project.root, "dvc", "repro", "tune@s")
    assert (
        len(json.loads((project.work("s") / "tuning.json").read_text())["folds"]["test"]["trials"])
        > 1
    )
