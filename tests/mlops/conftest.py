import shutil

import pytest

from coverslip.pipeline.project import Project
from support.projects import cli, commit, run_stages, write_bags, write_study


@pytest.fixture(scope="session")
def _registered(tmp_path_factory):
    root = tmp_path_factory.mktemp("registered")
    write_bags(root / "data", 180, signal=1.3)
    write_study(root)
    commit(root)
    for seed in range(3):
        run_stages(write_study(root, seed=seed), "register")
    (root / "registry/s/policy.yaml").write_text("margin: 0.2\n")
    cli(root, "promote", "s", "--version", 1)
    commit(root)
    return root


@pytest.fixture
def project(_registered, tmp_path):
    """Three versions of like quality, the first of them champion."""
    return Project(shutil.copytree(_registered, tmp_path / "project"))
