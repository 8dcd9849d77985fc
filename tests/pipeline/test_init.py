import os
import re
import shutil
import subprocess
import venv
from pathlib import Path

import pytest
import yaml

from coverslip.pipeline.versioning.templates import template_files
from support.cluster import namespace
from support.projects import cli, shell

CHECKOUT = Path(__file__).parents[2]


def test_the_checkout_and_new_projects_share_their_files():
    files = template_files("project") | template_files("demo")
    own = {".gitignore", "data.dvc", "data/README.txt", "pipelines/example.yaml"}
    for name, source in files.items():
        assert str(name) in own or (CHECKOUT / name).read_text() == source.read_text(), name


@pytest.mark.long
def test_a_wheel_without_the_development_tools_runs_the_demo(tmp_path):
    shell(tmp_path, "git", "clone", CHECKOUT, "source")
    venv.create(tmp_path / "env", with_pip=True)
    path = f"{tmp_path / 'env/bin'}:{os.defpath}"
    shell(tmp_path, "pip", "wheel", "--no-deps", "./source", PATH=path)
    shell(tmp_path, "pip", "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl"), PATH=path)
    shutil.rmtree(tmp_path / "source")
    shell(tmp_path, "coverslip", "init", "demo", "--demo", PATH=path)
    shell(tmp_path / "demo", "dvc", "repro", "embed@demo", PATH=path)  # fetches the encoder
    with namespace() as space:
        for command in (
            "dvc repro gate@demo",
            "coverslip promote demo",
            "coverslip predict demo data/demo/slides/SIM-1-0001-A.tiff --out scored",
        ):
            printed = space.run(tmp_path / "demo", *command.split(), PATH=path)
    assert "1 scored" in printed


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    assert "already has params.yaml" in cli(tmp_path, "init", ".", status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_workflows_pass_actionlint():
    workflows = sorted((CHECKOUT / ".github/workflows").iterdir())
    done = subprocess.run(["actionlint", *workflows], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_promotion_workflow_is_closed_to_forks_and_interpolates_nothing_into_a_shell():
    text = (CHECKOUT / ".github/workflows/promote.yml").read_text()
    (job,) = yaml.safe_load(text)["jobs"].values()
    assert "head.repo.full_name == github.repository" in job["if"]
    assert "pull_request_target" not in text
    assert not any(re.search(r"\$\{\{", step.get("run", "")) for step in job["steps"])
