"""Each kind of outcome, from its table to every route by which a model is used."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from starlette.testclient import TestClient

import coverslip
from coverslip.mlops.serving import scoring_app
from coverslip.pipeline.data.loading import load_data
from support.projects import BAG_STUDY, cli, commit, model_of, run_stages, write_bags, write_study
from support.registry import gate_statuses

ODD = "=<b>HER2+/ü|_mut"
NUMBER, MANY = {"column": "size", "continuous": True}, {"column": "*_mut"}
SCREEN = {"referral": {"sensitivity": 0.9}}
KINDS = {
    "number": (NUMBER, {}, "score_high", "r2"),
    "many": (MANY, SCREEN, f"p_{ODD}", "mean_auc"),
    "grades": ({"column": "size", "cutoff": [47, 53]}, {}, "p_≥53", "kappa"),
    "screen": ({"column": "size", "cutoff": 50}, SCREEN, "threshold", "ruled_out"),
}


def write_cohort(folder, patients, **options):
    """The bags' mean features show `size` and two mutations, and not the two other mutations."""
    table, rng, means = (
        write_bags(folder, patients, signal=0, **options),
        np.random.default_rng(1),
        [],
    )
    for patient in table["patient"]:
        with h5py.File(folder / f"bags/{patient}.h5") as file:
            means.append(file["features"][:].mean(axis=0))
    first, second, *_ = np.transpose(means)
    table["size"] = rng.normal(50 + 30 * first, 2)
    table["a_mut"] = np.where(table.index % 7 == 0, np.nan, first > 0)
    table[ODD] = 1 * (second > 0)
    table["noise_mut"], table["rare_mut"] = rng.integers(2, size=patients), 1 * (table.index < 3)
    table.to_csv(folder / "table.csv", index=False)
    return table


def registered(root, outcome, model=None):
    project = write_study(root, BAG_STUDY | {"outcome": outcome}, model=model or {})
    commit(root)
    run_stages(project, "register")
    return project


@pytest.mark.parametrize(
    "kind", [pytest.param(name, marks=() if name == "many" else pytest.mark.long) for name in KINDS]
)
def test_what_is_reported_is_gated_and_served(kind, tmp_path):
    outcome, model, column, metric = KINDS[kind]
    write_cohort(tmp_path / "data", 150)
    project = registered(tmp_path, outcome, model)
    results = coverslip.load_results("s", tmp_path)
    assert results.metrics.loc[metric, "low"] > 0.1
    (tmp_path / "registry/s").mkdir(parents=True, exist_ok=True)
    (tmp_path / "registry/s/policy.yaml").write_text("{min_patients: 30, subgroup_margin: 0.2}")
    cli(tmp_path, "promote", "s")

    held = results.predictions.query("fold == 'test'").iloc[0]
    bag = f"data/bags/{held['patient']}.h5"
    cli(tmp_path, "predict", "s", bag, "--out", "out", "--allow-unfamiliar")
    champion = coverslip.load_model("s", project=tmp_path)
    client = TestClient(scoring_app(lambda: champion, tmp_path), "http://127.0.0.1")
    answer = client.post("/invocations", json={"dataframe_records": [{"slide": bag}]})
    for row in (
        pd.read_csv(tmp_path / "out/predictions.csv").iloc[0],
        champion.predict(tmp_path / bag).slides.iloc[0],
        answer.json()["predictions"][0],
    ):
        assert [row["score"], row[column]] == pytest.approx([held["score"], held[column]], rel=1e-4)

    if kind == "many":
        targets = pd.read_csv(project.results("s") / "explanations/targets.csv", index_col=0)
        assert targets["significant"].to_dict() == {
            "a_mut": "yes",
            f"'{ODD}": "yes",
            "noise_mut": "no",
        }
        assert targets.loc["a_mut", "AUC within hospitals"] > 0.8
        assert targets["patients"].sort_values().tolist() == [128, 150, 150]
        report, card = results.report.read_text(), (tmp_path / "registry/s/card.md").read_text()
        assert "rare_mut (3)" in report and "<b>HER2" not in report + card
        assert "2 of 3 beat chance" in card


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_another_cohort_is_evaluated_with_the_models_own_outcome(kind, tmp_path):
    write_cohort(tmp_path / "data", 150)
    registered(tmp_path, *KINDS[kind][:2])
    table = write_cohort(tmp_path / "other", 60, seed=5, prefix="EXT")
    table = table.drop(columns="noise_mut").rename(columns={"a_mut": "A_MUT"})
    table.to_csv(tmp_path / "other/table.csv", index=False)
    file = {"cohort": {"table": "other/table.csv", "patient": "patient", "features": "other/bags"}}
    (tmp_path / "other.yaml").write_text(
        json.dumps(file | ({"outcome": MANY} if kind == "many" else {}))
    )
    cli(tmp_path, "evaluate", "s", "other.yaml", "--version", 1, "--out", "external")
    assert json.loads((tmp_path / "external/metrics.json").read_text())["primary"]["low"] > 0.75
    report = (tmp_path / "external/report.html").read_text()
    assert ("this cohort lacks: noise_mut." in report) == (kind == "many")


@pytest.mark.long
@pytest.mark.parametrize(
    ("first", "later"),
    [
        (
            {"column": ["a_mut", "noise_mut"]},
            [
                (MANY, "pass"),
                ({"column": ["a_mut"]}, "inconclusive"),
                ({"column": [ODD]}, "not computable"),
                ({"column": "a_mut", "classes": [0, 1]}, "not computable"),
            ],
        ),
        (
            NUMBER,
            [
                (NUMBER | {"interval": 0.8}, "pass"),
                (NUMBER | {"column": "age"}, "not computable"),
                (MANY, "not computable"),
            ],
        ),
        (
            {"column": "size", "cutoff": 50, "classes": ["low", "high"]},
            [({"column": "size", "cutoff": 52, "classes": ["low", "high"]}, "not computable")],
        ),
    ],
)
def test_a_champion_is_compared_only_on_its_own_outcome(first, later, tmp_path):
    write_cohort(tmp_path / "data", 240)
    project = registered(tmp_path, first)
    (tmp_path / "registry/s").mkdir(parents=True, exist_ok=True)
    (tmp_path / "registry/s/policy.yaml").write_text("{margin: 0.3, subgroup_margin: 0.3}")
    cli(tmp_path, "promote", "s")
    for outcome, status in later:
        registered(tmp_path, outcome)
        assert gate_statuses(project, status=int(status != "pass"))["non-inferiority"] == status


def test_clinical_values_are_an_input_and_nobody_is_ruled_out_without_them(tmp_path):
    table = write_bags(tmp_path / "data", 120, signal=0)
    table["age"] += 25 * (table["status"] == "pos")
    table.to_csv(tmp_path / "data/table.csv", index=False)
    model = {"clinical": True, "architecture": "mean"} | SCREEN
    project = write_study(tmp_path, cohort={"clinical": ["age"]}, model=model)
    run_stages(project, "explain")
    assert json.loads((project.results("s") / "metrics.json").read_text())["primary"]["low"] > 0.85
    assert "winner is clinical" in (project.results("s") / "explanations/index.json").read_text()
    predictor, data = model_of(project).predictor(), load_data(project, project.study("s"))[1]
    case = next(data.cases())
    young, unknown = (predictor.predict(replace(case, clinical=c)) for c in ({"age": 45}, {}))
    assert (young.row["decision"], young.flags) == ("neg", [])
    assert (unknown.row["decision"], unknown.row["predicted"]) == ("refer", "pos")
    assert "age is not given" in unknown.flags[0]


@pytest.mark.parametrize(
    ("outcome", "clinical", "problem"),
    [
        ({"column": "size", "cutoff": 50}, ["size_again"], "size_again says just what the outcome"),
        (MANY, ["a_status"], "a_status says just what the outcome"),
        ({"column": "os_months", "continuous": True}, [], "regression ignores censoring"),
    ],
)
def test_check_doubts_a_leak_and_a_censored_number(outcome, clinical, problem, tmp_path):
    table = write_cohort(tmp_path / "data", 80).eval("size_again = size").eval("os_months = size")
    table["a_status"], table["dead"] = table["a_mut"].map({0: "WT", 1: "MUT"}), table.index % 2
    table.to_csv(tmp_path / "data/table.csv", index=False)
    project = write_study(tmp_path, BAG_STUDY | {"outcome": outcome}, cohort={"clinical": clinical})
    with pytest.raises(coverslip.CoverslipError, match=problem):
        run_stages(project, "check")
