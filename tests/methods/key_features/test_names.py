import shutil

import pandas as pd

import coverslip
from support import projects
from support.projects import model_of


def test_names_go_into_the_next_version_with_no_retraining(trained, tmp_path):
    project = coverslip.Project(
        shutil.copytree(
            trained("key-features").root, tmp_path / "copy", ignore=shutil.ignore_patterns("ml*")
        )
    )
    atlas = pd.read_csv(project.results("s") / "explanations/features.csv")
    study = project.study("s").resolved()
    assert atlas["impact"].iloc[0] > 0.6 > 0.4 > atlas["impact"].iloc[-1]
    parts = sorted(project.store("parts").iterdir())
    atlas.assign(name=["<b>spotted", "", "", ""]).to_csv(
        project.root / "names.csv", index=False, sep=";"
    )
    projects.write_study(project.root, study, model={"names_table": "names.csv"})
    projects.run_stages(project, "report")
    assert sorted(project.store("parts").iterdir()) == parts
    assert "&lt;b&gt;spotted" in (project.results("s") / "report.html").read_text()
    (project.root / "names.csv").unlink()
    coverslip.predict(
        model_of(project), project.root / "data/slides/PAT00001.tiff", tmp_path / "out"
    )
    assert f"{atlas['feature'][0]} <b>spotted" in (tmp_path / "out/PAT00001.geojson").read_text()
