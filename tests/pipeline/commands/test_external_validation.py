import json

import pandas as pd

from support import projects
from support.projects import cli, write_bags


def test_an_external_cohort_leaves_out_whoever_lacks_a_slide(two_versions, tmp_path):
    table = projects.write_bags(tmp_path, 30, seed=3, prefix="EXT")
    table = pd.concat([table.assign(slide=table["patient"]), table[:2].assign(slide=["x", "y"])])
    table.to_csv(tmp_path / "table.csv", index=False)
    cohort = {"table": f"{tmp_path}/table.csv", "patient": "patient", "slide": "slide"}
    (file := tmp_path / "other.yaml").write_text(
        json.dumps({"cohort": cohort | {"features": f"{tmp_path}/bags"}})
    )
    said = cli(two_versions.root, "evaluate", "s", file, "--version", 2, "--out", tmp_path / "out")
    assert "a listed slide has no file: 2" in said and "on 28 external" in said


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
