import shutil

import pytest

from coverslip.pipeline.registry import open_study_registry
from coverslip.stats import metrics
from support.projects import cli, run_stages, write_bags, write_study
from support.registry import gate_statuses


@pytest.mark.long
def test_lost_artifacts_are_put_back_and_a_new_intended_use_reaches_the_card(project):
    shutil.rmtree(project.root / "mlartifacts")
    run_stages(project)
    gate_statuses(project, status=0)
    run_stages(write_study(project.root, seed=2, intended_use="Triage <only>."))
    assert r"Triage \<only\>." in cli(project.root, "card", "s", "--version", 3)


def test_a_corrected_evaluation_reaches_mlflow_and_the_cards(project, monkeypatch):
    cli(project.root, "promote", "s")
    monkeypatch.setattr(metrics, "brier", lambda labels, _: metrics.mean_of(0 * labels + 0.4321))
    run_stages(project)
    with open_study_registry(project, "s") as models:
        version = models.candidate()
        run = models.registry.client.get_run(version.run_id)
        kept = models.registry.run_files(version.run_id).list_artifacts("superseded")
    assert (version.number, run.data.metrics["brier"], len(kept)) == (3, 0.4321, 1)
    assert "0.432" in cli(project.root, "card", "s")
    assert "0.432" in (project.registry("s") / "card.md").read_text()


def test_any_sign_in_a_class_or_in_the_projects_path_is_registered(tmp_path):
    root = tmp_path / "is it 100%20?#"
    table = write_bags(root / "data")
    table["status"] = table["status"].map({"neg": "0", "pos": "3+"})
    table.to_csv(root / "data/table.csv", index=False)
    outcome = {"classes": ["HER2-", "HER2+"], "merge": {"HER2-": ["0"], "HER2+": ["3+"]}}
    run_stages(project := write_study(root, outcome=outcome), "register")
    with open_study_registry(project, "s") as models:
        params = models.registry.client.get_run(models.candidate().run_id).data.params
    assert params["outcome.merge.HER2_plus_sign"] == "3+"
    assert [path.name for path in tmp_path.iterdir()] == [root.name]
    moved = root.rename(tmp_path / "%41?")
    command = ("predict", "s", "data/bags/PAT00001.h5", "--version", 1, "--out", "out")
    assert "HER2+" in cli(moved, *command)
