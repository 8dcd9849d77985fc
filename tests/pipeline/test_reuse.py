import pandas as pd

import coverslip
from coverslip.pipeline.data.loading import load_data
from support import projects, studies
from support.projects import model_of


def test_a_reused_detector_is_not_retrained_and_its_patients_are_never_held_out(
    trained, tmp_path, tiny_weights, monkeypatch
):
    lender = trained("cell-detection")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", lender.location.uri)
    studies.pdl1_tps(tmp_path, tiny_weights)
    study = coverslip.Project(tmp_path).study("s").resolved()
    changes = {
        "reuse": {"detector": "s/1"},
        "split": {"salt": "other"},
        "model": {"workflow": "M1", "compare": False},
    }
    project = projects.write_study(tmp_path, study, "reusing", **changes)
    projects.run_stages(project, "evaluate", "reusing")
    model = coverslip.Model(project.work("reusing") / "model")
    taught = load_data(lender, lender.study("s"))[0].split.folds["test"].train
    assert all(
        (model.part("detector").arrays[k] == v).all()
        for k, v in model_of(lender).part("network").arrays.items()
    )
    assert not model.part("small_tiles").arrays
    assert not set(taught) & set(
        pd.read_csv(project.results("reusing") / "predictions.csv")["patient"]
    )
    projects.write_study(tmp_path, study, "reusing", **changes | {"tiling": {"mpp": 0.5}})
    assert "change tiling to match" in projects.cli(tmp_path, "check", "reusing", status=1)
