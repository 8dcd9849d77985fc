import json

import pytest
import requests

from support.projects import cli
from support.registry import score_by_command
from support.servers import free_port, running


def test_the_server_scores_below_its_folder_and_nowhere_else(project):
    wanted, port, bags = score_by_command(project), free_port(), project.root / "data/bags"
    outside = (bags / "PAT00002.h5").rename(project.root / "outside.h5")
    (bags / "link.h5").symlink_to(outside)
    command = ["coverslip", "serve", "s", "--slides", bags, "--port", port]
    with running(command, f"http://127.0.0.1:{port}", project.root) as url:

        def post(**request):
            return requests.post(f"{url}/invocations", timeout=60, **request)

        slides = ["PAT00001.h5", "../../outside.h5", str(outside), "link.h5", "absent.h5", "a\0b"]
        response = post(json={"dataframe_records": [{"slide": slide} for slide in slides]})
        first, *others = json.loads(response.text, parse_constant=pytest.fail)["predictions"]
        assert (first["score"], first["model"]) == (pytest.approx(wanted), "s/1")
        assert {(row["score"], row["reason"]) for row in others} == {
            (None, "no such file in the served folder")
        }
        for bad in (
            post(json={"dataframe_records": [{"path": "x"}]}),
            post(data="{", headers={"Content-Type": "application/json"}),
        ):
            assert bad.status_code == 400 and "Traceback" not in bad.text
        assert post(data="x").status_code == 415
        assert post(data=b" " * (2 << 20)).status_code == 413
        assert post(json={}, headers={"Host": "rebound.example"}).status_code == 400
        outside.rename(bags / "PAT00002.h5")
        (bags / "link.h5").unlink()
        cli(project.root, "promote", "s", "--version", 2)
        response = post(json={"dataframe_records": [{"slide": slides[0], "patient": "a"}]})
        assert response.json()["predictions"][0].items() >= {("model", "s/2"), ("patient", "a")}
        assert "--port" in cli(project.root, *command[1:], status=1)
