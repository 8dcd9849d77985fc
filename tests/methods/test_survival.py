import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import coverslip
from coverslip.contract import dataset
from coverslip.contract.coding import unusable
from coverslip.evaluation.held_out import held_out
from coverslip.methods.multimodal_survival import network
from coverslip.methods.multimodal_survival.cells import composition, per_tile
from coverslip.methods.multimodal_survival.settings import CellSettings
from coverslip.mlops.pyfunc import SlideModel
from coverslip.pipeline.data.loading import load_data
from coverslip.training.manifest import IdColumns
from support import projects
from support.studies import write_survival


def run(root, until="evaluate", **changes):
    project = projects.write_study(root, write_survival(root), **changes)
    projects.run_stages(project, until)
    return project, coverslip.Model(project.work("s") / "model")


@pytest.fixture(scope="module")
def blended(tmp_path_factory):
    return run(
        tmp_path_factory.mktemp("blend"),
        "report",
        model={"network": "fusion", "epochs": 3, "members": 5, "clinical": True},
    )


def test_the_primary_metric_is_the_mean_of_the_folds_and_both_inputs_help(blended):
    from lifelines.utils import concordance_index

    results = blended[0].results("s")
    table = pd.read_csv(results / "predictions.csv")
    each = {
        c: np.mean(
            [concordance_index(f["time_days"], -f[c], f["event"]) for _, f in table.groupby("fold")]
        )
        for c in ("score", "score:slides", "score:omics")
    }
    assert json.loads((results / "metrics.json").read_text())["primary"]["value"] == pytest.approx(
        each["score"], abs=1e-5
    )
    assert each["score"] > max(each["score:slides"], each["score:omics"]) > 0.6
    assert (table.filter(like="p_event_free").diff(axis=1).iloc[:, 1:] <= 0).all(axis=None)
    assert pd.read_csv(results / "explanations/omics-by-attribution.csv")["feature"][0] == "g0_rna"


def test_attributions_are_complete(blended):
    project, model = blended
    predictor, data = model.predictor(), load_data(project, project.study("s"))[1]
    each = [predictor.predict(case).details.inputs for case in data.cases()]
    found = predictor.attribute({k: np.concatenate([own[k] for own in each]) for k in each[0]})
    assert np.abs(found.gap).sum() < 0.02 * np.abs(found.change).sum()
    assert sum(found.by_modality().values()) == pytest.approx(found.change - found.gap, abs=1e-4)


def test_columns_match_by_name_and_a_missing_input_is_stated(blended, tmp_path):
    project, model = blended
    table = pd.read_csv(project.root / "data/table.csv")[:4]
    bags = sorted(project.root.glob("data/bags/*"))[:3]
    table.loc[1, table.columns.str.endswith("_rna")], table.loc[2, "g7_rna"] = np.nan, np.nan
    table[table.columns[::-1]].to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    coverslip.predict(
        model, bags, tmp_path / "out", table=tmp_path / "new.csv", allow_unfamiliar=True
    )
    rows = pd.read_csv(tmp_path / "out/patients.csv")
    (case,) = load_data(project, project.study("s"))[1].of(table["patient"][:1]).cases()
    in_cohort = model.predictor().predict(case).row
    assert rows["score"][0] == pytest.approx(in_cohort["score"], abs=1e-5)
    assert rows["based_on"].tolist() == [
        "slides and omics and clinical",
        "slides and clinical",
        "slides and omics and clinical",
        "omics and clinical",
    ]
    assert "no omics" in rows["reason"][1]
    assert "7 of 8 omics values" in rows["reason"][2]
    facts = json.dumps(
        {
            ("clinical:" * (k == "age")) + k: v
            for k, v in table.iloc[0].drop("patient").astype(float).items()
        }
    )
    served = SlideModel(model).predict(
        pd.DataFrame({"slide": [str(bags[0])] * 2, "facts": [facts, "[1"]})
    )
    assert served["score"][0] == pytest.approx(rows["score"][0], abs=1e-5)
    assert served["status"][1] == "failed"


def test_new_omics_may_have_their_genes_in_rows(blended, tmp_path):
    project, model = blended
    table = pd.read_csv(project.root / "data/table.csv")[:3]
    table.to_csv(tmp_path / "usual.csv", index=False)
    table[["patient", "age"]].to_excel(tmp_path / "people.xlsx", index=False)
    genes = table.set_index(table["patient"] + "-01").filter(like="_rna").T
    genes.rename(lambda name: name.removesuffix("_rna")).to_csv(
        tmp_path / "rna.csv", index_label="gene"
    )
    join = {"table": str(tmp_path / "rna.csv"), "genes": "gene", "suffix": "_rna"}
    tables = {
        "table": str(tmp_path / "people.xlsx"),
        "join": [join | {"patient_from_sample": "(.*)-01"}],
    }
    (tmp_path / "turned.yaml").write_text(json.dumps(tables))
    usual, turned = (
        coverslip.predict(model, [], tmp_path / name[0], table=tmp_path / name)
        for name in ("usual.csv", "turned.yaml")
    )
    assert turned["based_on"].tolist() == ["omics and clinical"] * 3
    assert turned.equals(usual)


def test_a_new_table_may_call_its_ids_patient(blended, tmp_path):
    model = coverslip.Model(blended[1].folder)
    named = IdColumns(patient="barcode", slide="file")
    model.manifest = model.manifest.model_copy(update={"id_columns": named})
    scored = coverslip.predict(model, [], tmp_path, table=blended[0].root / "data/table.csv")
    assert scored["score"].count() == 90


def test_a_group_is_judged_on_pairs_across_folds_whatever_their_scales(blended):
    time = np.arange(1.0, 21)
    table = pd.DataFrame({"time_days": time, "event": True, "fold": list("abcd") * 5})
    table["score"] = -time + np.tile([0, 100, -100, 50], 5)
    task = blended[1].task
    group = task.pooled(table).iloc[::5]  # one patient from each fold
    assert task.metrics(group)["c_index"](np.ones((1, 4)))[0] == 1


def test_the_fusion_network_alone_declines_a_patient_without_omics(tmp_path):
    project, model = run(tmp_path, model={"cox": False, "network": "concat", "epochs": 1})
    (row,) = coverslip.predict(
        model, project.root / "data/bags/PAT00000.h5", tmp_path / "out"
    ).itertuples()
    assert (row.status, row.reason.split(";")[0]) == ("not evaluable", "the model needs omics too")


@pytest.mark.parametrize(
    ("changes", "kind"), [({"omics": None}, "amil"), ({"cohort": {"features": None}}, "snn")]
)
def test_one_modality_is_a_whole_study(tmp_path, changes, kind):
    project, model = run(tmp_path, "report", model={"network": kind, "epochs": 2}, **changes)
    slides = [] if kind == "snn" else project.root / "data/bags"
    table = coverslip.predict(
        model,
        slides,
        tmp_path / "out",
        table=project.root / "data/table.csv",
        allow_unfamiliar=True,
    )
    assert len(table) == 90
    assert set(table["based_on"]) == {"omics" if kind == "snn" else "slides"}


def test_a_large_bag_pools_alike_in_chunks(blended, monkeypatch):
    _, model = blended
    bag = np.random.default_rng(0).normal(size=(50, 6)).astype("f4")
    networks = model.predictor().networks
    (whole,) = networks.pool([bag])
    monkeypatch.setattr(network, "_CHUNK", 16)
    for ours, theirs in zip(*networks.pool([bag]), whole, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5)


def test_a_large_cohort_is_sampled_from_disk(blended, monkeypatch):
    project, _ = blended
    data = load_data(project, project.study("s"))[1]
    stored = data.bag("PAT00003")
    monkeypatch.setattr(dataset, "_BAG_CACHE_BYTES", 0)
    monkeypatch.setattr(dataset, "_bag", None)
    assert (data.sample("PAT00003", 16, np.random.default_rng(0)) == stored).all()


def test_the_til_rule_is_strict_unless_told():
    xy = np.r_[np.full((21, 2), 5), np.full((20, 2), 15)]
    kinds = np.r_[[0] * 11, [1] * 10, [0] * 10, [1] * 10]
    counts = per_tile(xy, kinds, np.array([[0, 0], [10, 10]]), 10)
    assert counts.tolist() == [[11, 10, 0], [10, 10, 0]]
    assert composition(counts, CellSettings())[["TIL tiles", "Lymphocyte fraction"]].tolist() == [
        0.5,
        21 / 41,
    ]
    assert composition(counts, CellSettings(inclusive=True))["TIL tiles"] == 1


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("dead", 2, "row 2: dead is '2', which is not declared"),
        ("days", -5, "row 2: days is -5"),
        ("g3_rna", "high", "row 2: g3_rna is 'high'"),
    ],
)
def test_check_names_a_bad_cell(tmp_path, column, value, words):
    projects.write_study(tmp_path, write_survival(tmp_path, 30))
    table = pd.read_csv(tmp_path / "data/table.csv").astype(object)
    table.loc[0, column] = value
    table.to_csv(tmp_path / "data/table.csv", index=False)
    assert words in projects.cli(tmp_path, "check", "s", status=1)


def test_check_refuses_a_fold_without_events_and_omics_that_hold_the_outcome(tmp_path):
    study = write_survival(tmp_path, 40) | {"split": None}
    table = pd.read_csv(tmp_path / "data/table.csv")
    (tmp_path / "folds").mkdir()
    sides = {
        side: table["patient"][table["dead"] == dead].reset_index(drop=True)
        for side, dead in (("train", 1), ("val", 0))
    }
    pd.DataFrame(sides).to_csv(tmp_path / "folds/splits_0.csv")
    projects.write_study(tmp_path, study, cohort={"folds": "folds"}, omics={"columns": ["*"]})
    said = projects.cli(tmp_path, "check", "s", status=1)
    assert "the held-out set of fold 0 has 0 patients with an event" in said
    assert "takes in the outcome (days, dead)" in said


def test_studies_are_compared_in_one_table(blended, tmp_path):
    project = blended[0]
    projects.write_study(
        project.root, project.study("s").resolved(), "plain", model={"network": None}
    )
    projects.run_stages(project, "evaluate", "plain")
    assert "gain over s" in projects.cli(
        project.root, "compare", "s", "plain", "--out", tmp_path / "both"
    )
    assert pd.read_csv(tmp_path / "both/tables/studies.csv")["study"].tolist() == ["s", "plain"]


def test_another_cohorts_omics_match_in_any_case_and_must_be_there(blended):
    project, model = blended
    data = load_data(project, project.study("s"))[1]
    shouted = replace(data, omics=data.omics.rename(columns=str.upper))
    assert held_out(model, shouted)["score"].tolist() == held_out(model, data)["score"].tolist()
    for omics, words in ((data.omics.iloc[:, :1], "lacks 7 of"), (None, "reads omics")):
        with pytest.raises(coverslip.CoverslipError, match=words):
            held_out(model, replace(data, omics=omics))


def test_a_clinical_value_that_training_never_showed_is_named():
    coding = {"clinical:stage": {"shares": {"i": 0.5, "ii": 0.5}}}
    assert unusable({"stage": "II"}, coding) == {}
    assert "is 'Stage II'" in unusable({"stage": "Stage II"}, coding)["stage"]


@pytest.mark.parametrize("scaling", ["rank", "standard"])
def test_omics_or_an_age_on_another_scale_get_no_score(tmp_path, scaling):
    _, model = run(tmp_path, model={"scaling": scaling, "clinical": True})
    table, genes = pd.read_csv(tmp_path / "data/table.csv")[:30], [f"g{k}_rna" for k in range(8)]

    def scored(changed, name):
        changed.to_csv(tmp_path / "new.csv", index=False)
        return coverslip.predict(model, [], tmp_path / name, table=tmp_path / "new.csv")

    for rescaled in (2 ** (table[genes] + 5), table[genes] + 2):
        with pytest.raises(coverslip.CoverslipError, match="on another scale"):
            scored(table.assign(**rescaled), "all")
    scored(table, "first")
    with pytest.raises(coverslip.CoverslipError, match="other values for PAT"):
        scored(table.assign(patient=table["patient"].to_numpy()[::-1]), "first")
    table.loc[0, genes] = 2 ** (table.loc[0, genes] + 5)
    table.loc[1, "age"] *= 365
    rows = scored(table, "two")
    assert rows["status"].tolist() == ["not evaluable"] * 2 + ["scored"] * 28
    assert "another scale" in rows["reason"][0] and "check its unit" in rows["reason"][1]


def test_a_report_lists_no_setting_of_a_network_that_was_never_trained(blended, tmp_path):
    project, _ = run(tmp_path, "report")
    for made, has_network in ((project, False), (blended[0], True)):
        page = (made.results("s") / "report.html").read_text()
        assert "penalty 1" in page
        assert ("learning_rate" in page) == has_network
