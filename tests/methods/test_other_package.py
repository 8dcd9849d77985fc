import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import requests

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
