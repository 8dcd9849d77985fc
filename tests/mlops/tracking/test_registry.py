from support.projects import cli, run_stages, write_bags, write_study
from support.servers import free_port


def test_an_unreachable_server_is_named_and_loses_no_model(tmp_path, monkeypatch):
    write_bags(tmp_path / "data")
    project = write_study(tmp_path)
    run_stages(project, "report")
    url = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://user:secret@{url}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    output = cli(tmp_path, "stage", "register", "s", status=1)
    assert f"http://{url} cannot be reached" in output and "secret" not in output
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert "registered as s/1" in cli(tmp_path, "stage", "register", "s")
