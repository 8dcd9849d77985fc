import pytest
import requests
from mlflow.server.assistant.api import assistant_router

from support.servers import free_port, running


@pytest.mark.long
def test_the_ui_shows_the_projects_store_and_has_no_assistant(project):
    port = free_port()
    with running(
        ["coverslip", "ui", "--port", port], f"http://127.0.0.1:{port}", project.root
    ) as url:
        found = requests.get(
            f"{url}/api/2.0/mlflow/registered-models/get?name=s", timeout=30
        ).json()
        assert (
            requests.get(url + assistant_router.prefix + "/config", timeout=30).status_code == 403
        )
    assert found["registered_model"]["aliases"] == [{"alias": "champion", "version": "1"}]
