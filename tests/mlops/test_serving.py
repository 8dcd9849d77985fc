import json
import sys
import venv

import pandas as pd
import pytest
import requests
from mlflow.server.assistant.api import assistant_router

from support.projects import cli, run_stages, shell, write_bags, write_study
from support.servers import free_port, running

LOAD = """
import mlflow, pandas as pd, sys
model = mlflow.pyfunc.load_model("models:/s@champion")
print(model.predict(pd.DataFrame({"slide": [sys.argv[1]]}))["score"][0])
print(sys.modules["coverslip"].__file__)
"""


def commands_score(project, path="data/bags/PAT00001.h5"):
    cli(project.root, "predict", "s", path, "--out", "out", "--allow-unfamiliar")
    return pd.read_csv(project.root / "out/predictions.csv")["score"][0]


def test_the_server_scores_below_its_folder_and_nowhere_else(project):
    wanted, port, bags = commands_score(project), free_port(), project.root / "data/bags"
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


def test_mlflow_loads_the_champion_with_the_models_own_code(project):
    wanted = commands_score(project)
    # Without the site hooks, the editable install of Coverslip is invisible.
    libraries = next(path for path in sys.path if path.endswith("site-packages"))
    output = shell(
        project.root,
        sys.executable,
        "-S",
        "-c",
        LOAD,
        "data/bags/PAT00001.h5",
        PYTHONPATH=libraries,
    )
    score, source = output.split()[-2:]
    assert float(score) == pytest.approx(wanted)
    assert "/code/coverslip/" in source


@pytest.mark.long
def test_a_fresh_environment_with_the_models_requirements_scores_a_slide(tmp_path, tiny_weights):
    from support.projects import commit
    from support.slides import write_scene

    for number, patient in enumerate(write_bags(tmp_path / "data", 60)["patient"]):
        write_scene(tmp_path / "data/slides" / f"{patient}.tiff", number, 5 * (number % 2), mpp=4.0)
    encoder = {"name": str(tiny_weights), "input_px": 32}
    project = write_study(
        tmp_path,
        cohort={"features": None, "slides": "data/slides"},
        tiling={"mpp": 4, "tile_px": 32},
        encoder=encoder,
        split={"test_fraction": 0},
    )
    commit(tmp_path)
    run_stages(project, "register")
    cli(tmp_path, "promote", "s")
    venv.create(tmp_path / "fresh", with_pip=True)
    python = tmp_path / "fresh/bin/python"
    requirements = next(tmp_path.glob("mlartifacts/**/requirements.txt"))
    shell(tmp_path, python, "-m", "pip", "install", "--quiet", "--no-compile", "-r", requirements)
    score = shell(tmp_path, python, "-c", LOAD, "data/slides/PAT00001.tiff").split()[-2]
    assert float(score) == pytest.approx(commands_score(project, "data/slides/PAT00001.tiff"))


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


def test_another_hospitals_cohort_is_validated_unless_it_holds_training_patients(project):
    root = project.root
    table = write_bags(root / "other", 60, seed=5, signal=1.3, prefix="EXT")
    table.assign(status=table["status"].map({"neg": 0, "pos": 1})).to_csv(
        root / "other/table.csv", index=False
    )
    cohort = "cohort: {table: other/table.csv, patient: patient, features: other/bags}\n"
    (root / "other.yaml").write_text(cohort + "outcome: {classes: [0, 1]}\n")
    assert "on 60 external patients" in cli(
        root, "evaluate", "s", "other.yaml", "--out", "external"
    )
    assert json.loads((root / "external/metrics.json").read_text())["primary"]["low"] > 0.6
    assert "frozen model" in (root / "external/report.html").read_text()

    trained = json.loads((project.work("s") / "cohort/split.json").read_text())["folds"]["test"][
        "train"
    ][0]
    (root / "other/bags/EXT00003.h5").write_bytes((root / f"data/bags/{trained}.h5").read_bytes())
    assert "trained on 1 of these patients, by id or by file content: EXT00003" in cli(
        root, "evaluate", "s", "other.yaml", "--out", "external", status=1
    )
