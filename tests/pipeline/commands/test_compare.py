import pandas as pd

from support import projects


def test_studies_are_compared_in_one_table(blended, tmp_path):
    project = blended[0]
    projects.write_study(
        project.root, project.study("s").resolved(), "plain", model={"network": None}
    )
    projects.run_stages(project, "evaluate", "plain")
    assert "gain over s" in projects.cli(
        project.root, "compare", "s", "plain", "--out", tmp_path / "both"
    )
    assert pd.read_csv(tmp_path / "both/tables/studies.csv")["study"].tolist() == ["s", "plain"]
