import os
import shutil
import venv

import pytest

from support.cluster import namespace
from support.projects import CHECKOUT, cli, shell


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
