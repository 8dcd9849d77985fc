import pandas as pd
import pytest

from coverslip.pipeline.registry import open_study_registry
from support.projects import cli, commit, run_stages, write_bags, write_study
from support.registry import gate_statuses


def stored(project, name):
    """A file of version 3 in the registry's own storage."""
    with open_study_registry(project, "s") as models:
        version = models.candidate(3)
    keys = (version.run_id, version.model_id)
    return next(p for p in (project.root / "mlartifacts").rglob(name) if set(keys) & set(p.parts))


def test_small_groups_and_shown_baselines_refuse_nothing(project):
    found = gate_statuses(project, "{margin: 0.2, subgroup_min_events: 99}", status=0)
    assert (found["by hospital"], found["hospital baseline"]) == ("too few", "shown")


def test_logged_figures_are_not_trusted(project):
    path = stored(project, "held_out.parquet")
    logged = pd.read_parquet(path)
    logged.assign(score=(logged["label"] == "pos").astype(float)).to_parquet(path)
    assert gate_statuses(project)["reproducibility"] == "fail"


def test_changed_weights_are_noticed_despite_a_local_copy(project):
    gate_statuses(project, status=0)
    path = stored(project, "test.network.safetensors")
    path.write_bytes(path.read_bytes()[:-4] + b"\1\1\1\1")
    assert gate_statuses(project)["integrity"] == "fail"


def test_missing_lineage_refuses(project):
    stored(project, "lineage.json").unlink()
    found = gate_statuses(project)
    assert (found["lineage"], found["cohort validation"]) == ("fail", "not computable")


def test_a_model_is_judged_on_todays_outcomes(project):
    table = pd.read_csv(project.root / "data/table.csv")
    table.assign(status=table["status"].map({"neg": "pos", "pos": "neg"})).to_csv(
        project.root / "data/table.csv", index=False
    )
    assert "have changed since" in cli(project.root, "promote", "s", status=1)
    run_stages(project, "embed")
    found = gate_statuses(project)
    assert (found["AUC floor"], found["calibration"], found["reproducibility"]) == (
        "fail",
        "fail",
        "pass",
    )


@pytest.mark.long
def test_a_growing_cohort_without_a_test_set_is_compared_out_of_fold(tmp_path):
    write_bags(tmp_path / "data", 100)
    project = write_study(tmp_path, split={"test_fraction": None})
    commit(tmp_path)
    run_stages(project, "register")
    cli(tmp_path, "promote", "s")
    write_bags(tmp_path / "data", 130)
    run_stages(project)
    assert "on 130 patients" in (tmp_path / "results/s/gate.md").read_text()


def test_a_check_cannot_be_dodged_by_dropping_its_column(project):
    run_stages(write_study(project.root, cohort={"site": None}), "register")
    assert gate_statuses(project)["by site"] == "not computable"
    gate_statuses(project, "{margin: 0.2, subgroups: []}", status=0)


@pytest.mark.long
def test_a_model_of_another_outcome_is_not_compared_but_a_renamed_column_is(project):
    table = pd.read_csv(project.root / "data/table.csv")
    table = table.assign(
        same=table["status"], other=table["status"].map({"neg": "pos", "pos": "neg"})
    )
    table.to_csv(project.root / "data/table.csv", index=False)
    run_stages(write_study(project.root, outcome={"column": "same"}), "register")
    gate_statuses(project, status=0)
    run_stages(write_study(project.root, outcome={"column": "other"}), "register")
    assert gate_statuses(project)["non-inferiority"] == "not computable"
