"""A model's life, on an embedded store and on a team's server."""

import json
import re
import shutil

import pytest
import yaml

from coverslip.pipeline.registry import open_study_registry
from support.projects import cli, commit, run_stages, write_bags, write_study
from support.servers import mlflow_server

WEAK = {"pooling": "mean", "learning_rate": 1e-6}


@pytest.fixture(params=["sqlite", "server"])
def root(request, tmp_path, monkeypatch):
    root = tmp_path / "project"
    write_bags(root / "data", 420, signal=2.0)
    write_study(root)
    commit(root)
    if request.param == "sqlite":
        yield root
    else:
        with mlflow_server(tmp_path) as url:
            monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
            yield root
        assert list((tmp_path / "artifacts").rglob("*.safetensors"))
        assert not (root / "mlflow.db").exists()


def train(root, **changes):
    """Run the stages, and return the checks that refused the model."""
    run_stages(write_study(root, **changes))
    verdict = json.loads((root / "results/s/gate.json").read_text())
    refusing = ("fail", "inconclusive", "not computable")
    return {
        c["name"]: f"{c['status']}: {c['detail']}"
        for c in verdict["checks"]
        if c["status"] in refusing
    }


def live(root):
    with open_study_registry(write_study(root), "s") as models:
        return models.champion().number


@pytest.mark.long
def test_a_model_is_promoted_challenged_and_rolled_back(root):
    assert train(root, model=WEAK) == {}
    assert "no champion" in cli(
        root, "predict", "s", "data/bags/PAT00001.h5", "--out", "out", status=1
    )
    cli(root, "promote", "s", "--reason", "the first")
    assert "no earlier champion" in cli(root, "rollback", "s", status=1)

    assert train(root) == {}
    cli(root, "promote", "s", "--reason", "attention is better")
    assert live(root) == 2

    worse = train(root, model=WEAK, seed=1)
    assert list(worse) == ["non-inferiority"]
    assert worse["non-inferiority"].startswith("fail: differs from s/2 by -")
    cli(root, "sign", "s", "--reason", "no signature rescues a failure")
    assert "s/3 is refused: non-inferiority" in cli(root, "promote", "s", status=1)

    leaky = train(root, split={"salt": "until it looks good"})
    assert re.match(r"fail: trained on \d+ of", leaky["test-set seal"])
    cli(root, "gate", "s", status=1)

    write_bags(root / "data", 420, signal=6, blind_site="C", bags="new scanner")
    lopsided = train(root, cohort={"features": "data/new scanner"})
    assert re.search(r"collapsed: C differs [^;]*$", lopsided["by hospital"])
    cli(root, "promote", "s", status=1)
    assert live(root) == 2

    cli(root, "rollback", "s", "--reason", "a complaint")
    assert live(root) == 1
    history = yaml.safe_load((root / "registry/s/champion.yaml").read_text())["history"]
    assert [(e["action"], e["version"], e["by"], e["reason"]) for e in history] == [
        ("promote", 1, "tester", "the first"),
        ("promote", 2, "tester", "attention is better"),
        ("rollback", 1, "tester", "a complaint"),
    ]
    shutil.rmtree(root / ".coverslip/downloads")
    cli(root, "predict", "s", "data/bags/PAT00001.h5", "--out", "out")
    assert ",s/1," in (root / "out/predictions.csv").read_text()
    assert "pooling: mean" in cli(root, "lineage", history[0]["model"])
    assert re.search(r"s/4 .* refused: test-set seal", cli(root, "models"))

    scorings = len((root / "registry/s/scorings.jsonl").read_text().splitlines())
    (root / "registry/s/scorings.jsonl").unlink()
    card = cli(root, "card", "s", "--version", 1)
    assert f"scored {scorings} times" in card and "by 5 models" in card
    assert "PAT0" not in card + (root / "results/s/gate.md").read_text()
