import pytest

from support import projects
from support.cluster import namespace


def test_doctor_names_each_fault_and_its_fix(tmp_path):
    projects.cli(tmp_path, "init", ".")
    projects.shell(
        tmp_path, "dvc", "remote", "add", "-d", "team", tmp_path / "params.yaml" / "remote"
    )
    with namespace() as space:
        said = space.run(tmp_path, "coverslip", "doctor", status=1, RAY_ADDRESS="127.0.0.1:1")
    assert [line.split(":")[0] for line in said.splitlines() if line.startswith("FAULT")] == [
        "FAULT Cluster",
        "FAULT DVC remote",
    ]
    assert "ray status" in said


@pytest.mark.long
def test_doctor_sees_every_node(cluster, tmp_path):
    projects.cli(tmp_path, "init", ".")
    said = cluster.run(tmp_path, "coverslip", "doctor")
    assert "3 nodes, 2 CPUs, 2 GPUs" in said
    assert said.count(": shared.") == said.count(": as here.") == 3
