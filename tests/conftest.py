import os
import shutil
from pathlib import Path

import filelock
import pytest
from hypothesis import settings

import coverslip  # noqa: F401  (switches telemetry off before any library loads)

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # workers already fill the cores


@pytest.fixture(scope="session")
def real_data():
    if "COVERSLIP_DATA" not in os.environ:
        pytest.skip("COVERSLIP_DATA is not set")
    return Path(os.environ["COVERSLIP_DATA"]).resolve()


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    from support.networks import save_tiny

    return save_tiny(tmp_path_factory.mktemp("weights") / "tiny")


@pytest.fixture(scope="session")
def tiny(tiny_weights):
    from coverslip.features.recipe import EncoderSettings

    return EncoderSettings(name=str(tiny_weights), input_px=64)


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """Give the project that `build(root)` makes. The first worker to ask builds it for all."""
    from coverslip.pipeline.project import Project

    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def project_of(name, build):
        root, finished = base / name, base / f"{name}.built"
        with filelock.FileLock(base / f"{name}.lock"):
            if not root.exists():
                root.mkdir()
                build(root)
                finished.touch()
        assert finished.exists(), f"{name} could not be built; see the first test that used it"
        return Project(root)

    return project_of


@pytest.fixture(scope="session")
def trained(built_once, tiny_weights):
    """Each method's small study, run through every stage."""
    from support import projects
    from support.studies import POLICY, STUDIES

    def project_of(method):
        def build(root):
            project = STUDIES[method](root, shutil.copytree(tiny_weights, root / "weights"))
            (root / "registry/s").mkdir(parents=True)
            (root / "registry/s/policy.yaml").write_text(POLICY)
            projects.commit(root)
            projects.run_stages(project)

        return built_once(f"trained-{method}", build)

    return project_of


@pytest.fixture
def project(built_once, tmp_path):
    """A test's own copy of three versions of like quality, the first of them champion."""
    from support.projects import cli, commit, copy_of, run_stages, write_bags, write_study

    def build(root):
        write_bags(root / "data", 180, signal=1.3)
        write_study(root)
        commit(root)
        for seed in range(3):
            run_stages(write_study(root, seed=seed), "register")
        (root / "registry/s/policy.yaml").write_text("margin: 0.2\n")
        cli(root, "promote", "s", "--version", 1)
        commit(root)

    return copy_of(built_once("three-versions", build), tmp_path)


@pytest.fixture(scope="module")
def two_versions(built_once, tmp_path_factory):
    """A file's own copy of two versions, on bags that say that TRIDENT's `uni_v1` made them."""
    import h5py

    from support.projects import copy_of, run_stages, write_bags, write_study

    def build(root):
        for patient in write_bags(root / "data", 90)["patient"]:
            with h5py.File(root / f"data/bags/{patient}.h5", "a") as file:
                file["features"].attrs["encoder"] = "uni_v1"
        for seed in (0, 1):
            run_stages(write_study(root, seed=seed), "register")

    return copy_of(built_once("two-versions", build), tmp_path_factory.mktemp("copy"))


@pytest.fixture(scope="module")
def blended(built_once, tmp_path_factory):
    """A file's own copy of a survival study of bags, omics and age, with its model."""
    from support.projects import copy_of, model_of
    from support.studies import run_survival

    settings = {"network": "fusion", "epochs": 3, "members": 5, "clinical": True}
    built = built_once("blended", lambda root: run_survival(root, "report", model=settings))
    project = copy_of(built, tmp_path_factory.mktemp("copy"))
    return project, model_of(project)


@pytest.fixture(scope="session")
def traced(built_once, tiny_weights):
    """A study with a search by Ray, whose every stage ran under a system-call tracer."""
    from support.tracing import can_trace, run_traced

    if not can_trace():
        pytest.skip("needs strace and network namespaces")
    return built_once("traced", lambda root: run_traced(root, tiny_weights))


@pytest.fixture(scope="module")
def cluster():
    from support.cluster import ray_cluster

    with ray_cluster() as space:
        yield space
