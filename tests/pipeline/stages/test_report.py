import pandas as pd

from support import projects


def test_odd_ids_stay_text_through_every_stage(tmp_path):
    table = projects.write_bags(tmp_path / "data")
    odd = ["../x", "=1+1", "<b>bold", "a;b", "$(id)", "김민"]
    table = table.assign(slide=table["patient"], site=table["site"].replace("A", "<i>A"))
    table.loc[: len(odd) - 1, "patient"] = odd
    table.to_csv(tmp_path / "data/table.csv", index=False)
    project = projects.write_study(tmp_path, cohort={"slide": "slide"})
    projects.run_stages(project, "report")
    written = project.results("s") / "predictions.csv"
    assert "'=1+1" in set(pd.read_csv(written)["patient"])
    report = (project.results("s") / "report.html").read_text()
    assert "&lt;i&gt;A" in report
    assert "<i>A" not in report
    assert "<b>bold" not in report
    joined = {"slide": "slide", "join": [{"table": str(written)}], "subgroups": ["predicted"]}
    projects.run_stages(projects.write_study(tmp_path, cohort=joined), "check")
    units = pd.read_parquet(project.work("s") / "cohort/units.parquet").set_index("patient")
    assert units["subgroup:predicted"][odd].notna().all()
