import json

from support import projects
from support.projects import cli


def test_the_other_commands_keep_a_users_files_too(two_versions, tmp_path):
    projects.write_bags(tmp_path / "other", 30, seed=3, prefix="EXT")
    cohort = {"table": f"{tmp_path}/other/table.csv", "patient": "patient"}
    (tmp_path / "other.yaml").write_text(
        json.dumps({"cohort": cohort | {"features": f"{tmp_path}/other/bags"}})
    )
    mine = tmp_path / "out/report.html"
    mine.parent.mkdir()
    mine.write_text("mine")
    for command in (
        ("evaluate", "s", tmp_path / "other.yaml", "--version", 2, "--out", mine.parent),
        ("compare", "s", "--out", mine.parent),
        ("lineage", "s/1", "--study-file", mine),
        ("review", "--base", "HEAD", "--out", mine),
    ):
        assert "report.html" in cli(two_versions.root, *command, status=1)
    assert mine.read_text() == "mine"
    mine.rename(notes := tmp_path / "notes.txt")
    command = ("evaluate", "s", tmp_path / "other.yaml", "--version", 2, "--out", tmp_path / "new")
    cli(two_versions.root, *command)
    notes = notes.rename(tmp_path / "new/explanations/notes.txt")
    cli(two_versions.root, *command)
    assert notes.read_text() == "mine"
