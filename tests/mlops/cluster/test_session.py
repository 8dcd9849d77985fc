import shutil

import pytest

import coverslip
from support import projects
from support.cluster import ray_cluster
from support.projects import held_out_csv
from support.studies import init_slide_project


@pytest.mark.long
def test_a_job_runs_through_ray_job_submit_with_a_remote_on_s3(tmp_path, tiny_weights):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    project = init_slide_project(tmp_path / "p", tiny_weights)
    keys = {"AWS_ACCESS_KEY_ID": "lab", "AWS_SECRET_ACCESS_KEY": "labsecret"}
    with ray_cluster(dashboard=True) as space:
        space.env |= keys | {"AWS_EC2_METADATA_DISABLED": "true"}
        space.start(
            tmp_path,
            "weed",
            "server",
            f"-dir={tmp_path}",
            "-ip=127.0.0.1",
            "-s3",
            "-master.volumeSizeLimitMB=8",
        )
        assert "registered as s/1" in space.run(
            tmp_path,
            "ray",
            "job",
            "submit",
            "--",
            "env",
            "-C",
            project.root,
            "dvc",
            "repro",
            RAY_ADDRESS="http://127.0.0.1:8265",
        )
        space.run(
            tmp_path,
            "sh",
            "-c",
            "echo s3.bucket.create -name lab | weed shell -master=127.0.0.1:9333",
        )
        space.run(project.root, "dvc", "remote", "add", "-d", "team", "s3://lab/cache")
        space.run(
            project.root, "dvc", "remote", "modify", "team", "endpointurl", "http://127.0.0.1:8333"
        )
        assert "'team' can be written" in space.run(project.root, "coverslip", "doctor")
        space.run(project.root, "dvc", "push")
        projects.commit(project.root)
        space.run(tmp_path, "git", "clone", project.root, "clone")
        space.run(tmp_path / "clone", "dvc", "pull")
    assert held_out_csv(coverslip.Project(tmp_path / "clone")) == held_out_csv(project)
