import sys
import venv

import pandas as pd
import pytest

import coverslip
from coverslip.mlops.pyfunc import SlideModel
from support.batches import read_output, write_uni_bag
from support.projects import cli, model_of, run_stages, shell, write_bags, write_study
from support.registry import score_by_command


def test_http_pools_a_patient_as_the_command_does(two_versions, tmp_path):
    model = model_of(two_versions)
    names = ["a1", "a2", "b1", "b2", "c1"]
    slides = [
        write_uni_bag(tmp_path / f"in/{n}.h5", n == "a2", k, 3 * (n == "b2"))
        for k, n in enumerate(names)
    ]
    coverslip.predict(model, slides, tmp_path / "out", patient_from_slide="^(.)")
    request = {"slide": [*map(str, slides), "gone.h5"], "patient": list("aAbbcc")}
    served = SlideModel(model).predict(pd.DataFrame(request)).set_index("patient")
    assert served["status"].tolist() == ["scored", "not evaluable", "failed"]
    assert served["score"]["a"] == pytest.approx(read_output(tmp_path, "patients")["score"]["a"])


LOAD = """
import mlflow, pandas as pd, sys
model = mlflow.pyfunc.load_model("models:/s@champion")
print(model.predict(pd.DataFrame({"slide": [sys.argv[1]]}))["score"][0])
print(sys.modules["coverslip"].__file__)
"""


def test_mlflow_loads_the_champion_with_the_models_own_code(project):
    wanted = score_by_command(project)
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
    assert float(score) == pytest.approx(score_by_command(project, "data/slides/PAT00001.tiff"))
