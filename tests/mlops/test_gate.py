import json
import shutil

import numpy as np
import pandas as pd
import pytest

from coverslip.inference.model import Model
from coverslip.mlops.gate import statistical_checks
from coverslip.mlops.gate.statistical_checks import compare
from coverslip.pipeline.registry import open_study_registry
from coverslip.stats import metrics
from coverslip.stats.intervals import Estimate, difference, estimate
from coverslip.stats.metrics import binary_auc
from coverslip.tasks.estimates import gain_over_baseline, primary_estimate
from support.projects import cli, commit, run_stages, shell, write_bags, write_study


def statuses(project, policy=None, status=1):
    if policy:
        (project.registry("s") / "policy.yaml").write_text(policy)
    verdict = json.loads(cli(project.root, "gate", "s", "--format", "json", status=status))
    return {check["name"]: check["status"] for check in verdict["checks"]}


def stored(project, name):
    """A file of version 3 in the registry's own storage."""
    with open_study_registry(project, "s") as models:
        version = models.candidate(3)
    keys = (version.run_id, version.model_id)
    return next(p for p in (project.root / "mlartifacts").rglob(name) if set(keys) & set(p.parts))


@pytest.mark.parametrize(
    ("policy", "check", "status"),
    [
        ("min_patients: 500", "sample size", "fail"),
        ("min_events: 90", "sample size", "fail"),
        ("floors: {sensitivity: 0.999}", "Sensitivity for pos floor", "fail"),
        ("floors: {kappa: 0.5}", "kappa floor", "not computable"),
        ("beat_baselines: [clinical]", "clinical baseline", "not computable"),
        ("subgroups: [sex]", "by sex", "not computable"),
        ("min_patients: 100", "non-inferiority", "not computable"),
        ("reviewers: [someone else]", "review", "fail"),
    ],
)
def test_each_demand_of_a_policy_can_refuse(project, policy, check, status):
    assert statuses(project, policy)[check] == status


def test_small_groups_and_shown_baselines_refuse_nothing(project):
    found = statuses(project, "{margin: 0.2, subgroup_min_events: 99}", status=0)
    assert (found["by hospital"], found["hospital baseline"]) == ("too few", "shown")


def test_logged_figures_are_not_trusted(project):
    path = stored(project, "held_out.parquet")
    logged = pd.read_parquet(path)
    logged.assign(score=(logged["label"] == "pos").astype(float)).to_parquet(path)
    assert statuses(project)["reproducibility"] == "fail"


def test_changed_weights_are_noticed_despite_a_local_copy(project):
    statuses(project, status=0)
    path = stored(project, "test.network.safetensors")
    path.write_bytes(path.read_bytes()[:-4] + b"\1\1\1\1")
    assert statuses(project)["integrity"] == "fail"


def test_missing_lineage_refuses(project):
    stored(project, "lineage.json").unlink()
    found = statuses(project)
    assert (found["lineage"], found["cohort validation"]) == ("fail", "not computable")


def test_a_model_is_judged_on_todays_outcomes(project):
    table = pd.read_csv(project.root / "data/table.csv")
    table.assign(status=table["status"].map({"neg": "pos", "pos": "neg"})).to_csv(
        project.root / "data/table.csv", index=False
    )
    assert "have changed since" in cli(project.root, "promote", "s", status=1)
    run_stages(project, "embed")
    found = statuses(project)
    assert (found["AUC floor"], found["calibration"], found["reproducibility"]) == (
        "fail",
        "fail",
        "pass",
    )


def test_inconclusive_needs_a_sign_off_which_lapses_with_its_champion(project, monkeypatch):
    monkeypatch.setattr(statistical_checks, "compare", lambda *_: "inconclusive")
    strict = "reviewers: [Tester]"
    assert statuses(project, strict)["non-inferiority"] == "inconclusive"
    shell(project.root, "git", "config", "user.name", "not a reviewer")
    cli(project.root, "sign", "s", "--reason", "looks fine", status=1)
    assert statuses(project)["non-inferiority"] == "inconclusive"
    shell(project.root, "git", "config", "user.name", "tester")
    cli(project.root, "sign", "s", "--reason", "it is simpler")
    assert statuses(project, status=0)["non-inferiority"] == "signed off"
    assert "it is simpler" in cli(project.root, "card", "s")
    cli(project.root, "sign", "s", "--version", 2, "--reason", "this one instead")
    cli(project.root, "promote", "s", "--version", 2)
    assert statuses(project, strict)["review"] == "fail"


def test_a_growing_cohort_without_a_test_set_is_compared_out_of_fold(tmp_path):
    write_bags(tmp_path / "data", 100)
    project = write_study(tmp_path, split={"test_fraction": None})
    commit(tmp_path)
    run_stages(project, "register")
    cli(tmp_path, "promote", "s")
    write_bags(tmp_path / "data", 130)
    run_stages(project)
    assert "on 130 patients" in (tmp_path / "results/s/gate.md").read_text()


def test_the_three_outcomes_of_a_comparison():
    outcomes = [
        compare(Estimate(0, low, high), 0.05)
        for low, high in [(-0.04, -0.01), (-0.09, 0.01), (-0.09, -0.01), (None, None)]
    ]
    assert outcomes == ["pass", "inconclusive", "fail", "not computable"]


def test_a_model_that_is_worse_by_the_margin_is_seldom_admitted():
    rng, truth, admitted = np.random.default_rng(0), np.arange(100) < 30, 0
    for _ in range(300):
        noise = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 100)
        candidate, champion = (
            binary_auc(truth, truth * d + z) for d, z in zip((1.190, 1.466), noise.T, strict=True)
        )  # AUC 0.80, 0.85
        admitted += (
            compare(estimate(difference(candidate, champion), np.arange(100), 500), 0.05) == "pass"
        )
    assert 0 < admitted <= 15


def test_a_check_cannot_be_dodged_by_dropping_its_column(project):
    run_stages(write_study(project.root, cohort={"site": None}), "register")
    assert statuses(project)["by site"] == "not computable"
    statuses(project, "{margin: 0.2, subgroups: []}", status=0)


def test_a_model_of_another_outcome_is_not_compared_but_a_renamed_column_is(project):
    table = pd.read_csv(project.root / "data/table.csv")
    table = table.assign(
        same=table["status"], other=table["status"].map({"neg": "pos", "pos": "neg"})
    )
    table.to_csv(project.root / "data/table.csv", index=False)
    run_stages(write_study(project.root, outcome={"column": "same"}), "register")
    statuses(project, status=0)
    run_stages(write_study(project.root, outcome={"column": "other"}), "register")
    assert statuses(project)["non-inferiority"] == "not computable"


def test_lost_artifacts_are_put_back_and_a_new_intended_use_reaches_the_card(project):
    shutil.rmtree(project.root / "mlartifacts")
    run_stages(project)
    statuses(project, status=0)
    run_stages(write_study(project.root, seed=2, intended_use="Triage <only>."))
    assert r"Triage \<only\>." in cli(project.root, "card", "s", "--version", 3)


def test_a_baseline_below_chance_gives_no_extra_gain(project):
    task = Model(project.work("s") / "model").task
    table = pd.read_parquet(project.work("s") / "held_out.parquet")
    backwards = pd.DataFrame({"p_pos": table["p_neg"], "p_neg": table["p_pos"]})
    own = primary_estimate(task, table).value
    assert gain_over_baseline(task, table, backwards).value == pytest.approx(own - 0.5)


def test_scoring_does_not_overwrite_held_out_predictions(project):
    command = ["predict", "s", "data/bags/PAT00001.h5", "--out", "results/s"]
    assert "holds an evaluation's predictions" in cli(project.root, *command, status=1)


def test_a_policy_under_another_name_is_read_or_refused(project):
    usual = project.registry("s") / "policy.yaml"
    usual.write_text("min_patients: 500")
    short = usual.rename(usual.with_name("policy.yml"))
    assert statuses(project)["sample size"] == "fail"
    for name in ("s/policy.yaml.txt", "s/Policy.yaml", "policy.yaml", "s.yaml"):
        stray = short.rename(project.root / "registry" / name)
        assert f"there is registry/{name}." in cli(project.root, "gate", "s", status=1)
        stray.rename(short)


def test_a_model_worse_than_the_clinical_baseline_is_never_summed_up_without_it(project):
    table = pd.read_csv(project.root / "data/table.csv")
    table["age"] += 100 * (table["status"] == "pos")
    table.rename(columns={"age": "size"}).to_csv(project.root / "data/table.csv", index=False)
    run_stages(write_study(project.root, cohort={"clinical": ["size"]}))
    assert "refused: worse than the clinical baseline" in cli(project.root, "results")
    cli(project.root, "sign", "s", "--reason", "it needs no measurement")
    cli(project.root, "promote", "s")
    run_stages(project)
    assert "is the champion, though it is worse than the clinical" in cli(project.root, "results")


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
