"""What version 0.3.0 stored opens whole. Each thing is made by that commit's own code."""

import sys
from pathlib import Path

import pandas as pd
import pytest

import coverslip
from coverslip.methods.catalogue import BUILT_IN
from support.projects import cli, commit, shell, write_bags, write_study
from support.slides import write_scene
from support.studies import POLICY

RELEASE = "b505553"
pytestmark = pytest.mark.long

TRAIN = """
import sys
from pathlib import Path
from support import projects, studies

root = Path.cwd()
project = studies.STUDIES[sys.argv[1]](root, Path(sys.argv[2]))
(root / "registry/s").mkdir(parents=True)
(root / "registry/s/policy.yaml").write_text(sys.argv[3])
projects.commit(root)
projects.run_stages(project)
projects.cli(root, "promote", "s")
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Runs a command with the release's package in place of this one."""
    source = tmp_path_factory.mktemp("released")
    shell(Path(__file__).parents[1], "sh", "-c", f"git archive {RELEASE} | tar -x -C {source}")

    def run(root, *command):
        return shell(root, *command, PYTHONPATH=f"{source}/src:{source}/tests")

    assert str(source) in run(source, sys.executable, "-c", "import coverslip; print(coverslip)")
    return run


@pytest.mark.parametrize("method", BUILT_IN)
def test_its_models_score_as_they_did_and_pass_the_gate(released, method, tiny_weights, tmp_path):
    released(tmp_path, sys.executable, "-c", TRAIN, method, tiny_weights, POLICY)
    slides = sorted(tmp_path.glob("data/slides/*"))[:4] or [
        write_scene(tmp_path / "a.tiff", mpp=2.0)
    ]
    command = ["predict", "s", *slides, "--allow-unfamiliar", "--slide-mpp", 8]
    released(tmp_path, "coverslip", *command, "--out", "before")
    cli(tmp_path, *command, "--out", "after")
    before, after = (
        pd.read_csv(tmp_path / name / "predictions.csv") for name in ("before", "after")
    )
    assert after["score"].notna().all()
    pd.testing.assert_frame_equal(after, before[after.columns])
    assert "passes the gate" in cli(tmp_path, "gate", "s")
    assert coverslip.load_model("s", project=tmp_path).test_set


def test_its_project_goes_on_with_its_history_and_its_test_set(released, tmp_path):
    released(tmp_path, "coverslip", "init", ".")
    write_bags(tmp_path / "data", 180)
    write_study(tmp_path)
    released(tmp_path, "dvc", "add", "data")
    commit(tmp_path)
    released(tmp_path, "sh", "-c", "dvc repro && coverslip promote s")
    commit(tmp_path)
    split = (tmp_path / "work/s/cohort/split.json").read_text()
    for command in ("results", "models", "card s", "lineage s/1", "gate s"):
        cli(tmp_path, *command.split())

    assert "is upgraded" in shell(tmp_path, "dvc", "repro")
    cli(tmp_path, "check", "s")
    shell(tmp_path, "dvc", "repro")
    commit(tmp_path)
    assert (tmp_path / "work/s/cohort/split.json").read_text() == split
    assert "differs from s/1 by" in cli(tmp_path, "promote", "s")
    assert "s/1 is the champion" in cli(tmp_path, "rollback", "s")
    assert "1 scored" in cli(tmp_path, "predict", "s", "data/bags/PAT00001.h5", "--out", "out")


def test_its_folder_of_bags_is_added_to_and_not_made_again(released, tiny_weights, tmp_path):
    write_scene(tmp_path / "slides/a.tiff")
    command = ["embed", "slides", "--out", "out", "--encoder", tiny_weights, "--mpp", 2]
    released(tmp_path, "coverslip", *command)
    written = (tmp_path / "out/a.h5").stat().st_mtime_ns
    write_scene(tmp_path / "slides/b.tiff", 1)
    assert "2 ok" in cli(tmp_path, *command)
    assert (tmp_path / "out/a.h5").stat().st_mtime_ns == written
