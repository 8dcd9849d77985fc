import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import requests

import coverslip
from support import projects
from support.cluster import namespace
from support.servers import free_port, running


@pytest.mark.long
def test_a_method_from_another_package_tunes_registers_gates_and_serves(tmp_path, monkeypatch):
    example = Path(__file__).parents[2] / "examples/bag-logistic"
    source, site = shutil.copytree(example, tmp_path / "source"), tmp_path / "site"
    install = sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, source
    projects.shell(tmp_path, *install)
    monkeypatch.setenv("PYTHONPATH", str(site))
    projects.cli(tmp_path, "init", root := tmp_path / "project")
    projects.write_bags(root / "data", 150)
    study = projects.BAG_STUDY | {"method": "bag-logistic", "model": {}}
    project = projects.write_study(root, study, split={"folds": 0}, tune={"trials": 2})
    projects.commit(root)
    with namespace() as space:
        space.run(root, "dvc", "repro")
    searched = json.loads((project.work("s") / "tuning.json").read_text())["folds"]["test"]
    assert len({trial["loss"] for trial in searched["trials"]}) == 2
    assert "is the champion" in projects.shell(root, "coverslip", "promote", "s")
    first, port = pd.read_csv(project.results("s") / "predictions.csv").iloc[0], free_port()
    command = ["coverslip", "serve", "s", "--slides", root / "data/bags", "--port", port]
    with running(command, f"http://127.0.0.1:{port}", root) as url:
        request = {"dataframe_records": [{"slide": f"{first['patient']}.h5"}]}
        answer = requests.post(f"{url}/invocations", json=request, timeout=60).json()
    assert answer["predictions"][0]["score"] == pytest.approx(first["score"], abs=1e-5)


PLUGIN = """
import numpy as np
import pandas as pd
from coverslip.methods import *
from coverslip.stats.agreement import pearson

class Correlation(Task):
    primary, chance, titles = "r", 0.0, {"r": "Correlation"}

    def metrics(self, table):
        score = table["score"].to_numpy()
        return {"r": pearson(score, table["years"].to_numpy(), ~np.isnan(score))}

    def counts(self, table):
        return {"with an age": len(table)}

    def worst_answers(self, table):
        return [pd.DataFrame({"score": -table["years"]})]

class Age(Outcome):
    required = ("years",)
    column: str

    def read(self, parser):
        parser.keep("years", self.column, parser.number(self.column, 0, 120))

    def task(self):
        return Correlation()

class Linear(Predictor):
    def __init__(self, weight):
        self.weight = weight

    def predict(self, case):
        assert "years" not in repr(vars(case) | {"slides": None})
        return Prediction({"score": float(np.r_[case.bag_mean(), 1] @ self.weight)})

class AgeFromBags(Method):
    name, summary, explanation = "age", "Predicts age.", ""
    unit, inputs, outcome_type, settings_type = "patient", frozenset({"bags"}), Age, Settings

    def setup(self, settings, outcome, inputs, tiling):
        return Setup({"linear": PartSpec(())})

    def fit(self, part, data, settings, context):
        x = np.c_[data.bag_means(), np.ones(len(data.units))]
        return Part({"weight": np.linalg.lstsq(x, data.units["years"])[0]})

    def load_predictor(self, parts, settings, outcome):
        return Linear(parts["linear"].arrays["weight"])
"""


def install(folder, monkeypatch, module, text):
    (info := folder / f"{module}-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
    (info / "RECORD").write_text(f"{module}.py,,\n")
    (info / "entry_points.txt").write_text(f"[coverslip.methods]\nage = {module}:AgeFromBags\n")
    (folder / f"{module}.py").write_text(text)
    monkeypatch.syspath_prepend(folder)


def test_a_plugin_brings_its_own_outcome_and_task(tmp_path, monkeypatch):
    install(tmp_path / "site", monkeypatch, "age_plugin", PLUGIN)
    table = projects.write_bags(tmp_path / "data", 200)
    table["age"] = table["age"] // 3 + 40 * (table["status"] == "pos")
    table.to_csv(tmp_path / "data/table.csv", index=False)
    study = projects.BAG_STUDY | {"method": "age", "model": {}, "outcome": {"column": "age"}}
    project = projects.write_study(tmp_path, study)
    projects.commit(tmp_path)
    projects.run_stages(project)
    results = coverslip.load_results("s", tmp_path)
    assert results.metrics.loc["r", "low"] > 0.5
    assert coverslip.promote("s", project=tmp_path).passed
    first = results.predictions.query("fold == 'test'").iloc[0]
    found = coverslip.load_model("s", project=tmp_path).predict(
        tmp_path / f"data/bags/{first['patient']}.h5"
    )
    assert found.slides["score"][0] == pytest.approx(first["score"])


def test_a_plugin_of_the_earlier_contract_is_told_how_to_upgrade(tmp_path, monkeypatch):
    install(
        tmp_path / "site",
        monkeypatch,
        "old_plugin",
        "from coverslip.methods.contract import Method",
    )
    projects.write_study(tmp_path, method="age")
    assert "changelog's upgrade steps" in projects.cli(tmp_path, "check", "s", status=1)
