"""What version 0.3.0 stored opens whole. Each thing is made by that commit's own code."""

import os
import sys

import pandas as pd
import pytest

import coverslip
from coverslip.features.bags import bag_info
from coverslip.methods.catalogue import BUILT_IN
from coverslip.slides.settings import TILING_VERSION
from support.projects import CHECKOUT, cli, commit, shell, write_bags, write_study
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
    """Runs a command with the release's package, and the libraries that it was tested with."""
    source, venv = tmp_path_factory.mktemp("released"), CHECKOUT / ".tools" / RELEASE
    shell(CHECKOUT, "sh", "-c", f"git archive {RELEASE} | tar -x -C {source}")
    if not (venv / "bin/coverslip").exists():
        shell(source, sys.executable, "-m", "venv", venv)
        shell(source, venv / "bin/pip", "install", "-c", "constraints.txt", ".[dev]")

    def run(root, *command):
        path = f"{venv}/bin:{os.environ['PATH']}"
        return shell(root, *command, PYTHONPATH=f"{source}/src:{source}/tests", PATH=path)

    assert str(source) in run(source, "python", "-c", "import coverslip; print(coverslip)")
    return run


@pytest.mark.parametrize("method", BUILT_IN)
def test_its_models_score_as_they_did_and_pass_the_gate(released, method, tiny_weights, tmp_path):
    released(tmp_path, "python", "-c", TRAIN, method, tiny_weights, POLICY)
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
    # Raw slides are resampled a little otherwise than they were. Stored bags are tested below.
    same = after.columns.intersection(before.columns).drop(["novelty", "flag"], errors="ignore")
    pd.testing.assert_frame_equal(after[same], before[same], rtol=0.02, atol=0.02)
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


def test_its_models_score_their_stored_bags_exactly(released, tiny_weights, tmp_path):
    released(tmp_path, "python", "-c", TRAIN, "slide-label", tiny_weights, POLICY)
    command = ["predict", "s", "work/s/features", "--allow-unfamiliar"]
    released(tmp_path, "coverslip", *command, "--out", "before")
    cli(tmp_path, *command, "--out", "after")
    before, after = (
        pd.read_csv(tmp_path / name / "predictions.csv") for name in ("before", "after")
    )
    assert len(after) == 64
    assert after["score"].tolist() == pytest.approx(before["score"].tolist(), abs=1e-6)


def test_its_bags_are_made_again_and_kept_aside(released, tiny_weights, tmp_path):
    write_scene(tmp_path / "slides/a.tiff")
    command = ["embed", "slides", "--out", "out", "--encoder", tiny_weights, "--mpp", 2]
    released(tmp_path, "coverslip", *command)
    earlier = (tmp_path / "out/a.h5").read_bytes()
    write_scene(tmp_path / "slides/b.tiff", 1)
    assert "2 ok" in cli(tmp_path, *command)
    assert bag_info(tmp_path / "out/a.h5").recipe.tiling_version == TILING_VERSION
    assert [path.read_bytes() for path in tmp_path.glob("out/.replaced/*/a.h5")] == [earlier]
