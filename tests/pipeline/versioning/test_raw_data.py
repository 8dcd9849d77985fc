"""No everyday command of DVC or git loses a file of `data/`, and a team still shares them.

The pipeline is cut down to its `plan` stage, which is the one that records the data.
"""

import shutil
import subprocess

import pytest
import yaml

from support.projects import cli, commit, shell


@pytest.fixture(scope="module")
def _made(tmp_path_factory):
    root = tmp_path_factory.mktemp("raw") / "project"
    cli(root.parent, "init", root)
    stages = yaml.safe_load((root / "dvc.yaml").read_text())["stages"]
    (root / "dvc.yaml").write_text(yaml.safe_dump({"stages": {"plan": stages["plan"]}}))
    return root


@pytest.fixture
def root(_made, tmp_path):
    root = shutil.copytree(_made, tmp_path / "project")
    (root / "data/slides").mkdir()
    (root / "data/slides/first.svs").write_bytes(b"first")
    (root / "data/table.csv").write_text("one")
    shell(root, "dvc", "remote", "add", "-d", "team", tmp_path / "remote")
    plan(root)
    commit(root)
    return root


def plan(root, status=0):
    return cli(root, "stage", "plan", status=status)


def held(root):
    files = (path for path in (root / "data").rglob("*") if path.is_file())
    return {path.name: path.read_text() for path in files if path.suffix in (".svs", ".csv")}


def run(root, script):
    return shell(root, "bash", "-ec", script)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("dvc exp run -q -n one", "dvc exp apply one"),
        ("true", "dvc repro -q; git restore .; dvc checkout --force"),
        ("true", "dvc add -q data; git commit -qam new; git checkout -q HEAD~; dvc checkout -f"),
    ],
)
def test_a_new_slide_outlives_a_return_to_an_earlier_version(root, before, after):
    run(root, before)
    (root / "data/slides/new.svs").write_text("the only copy")
    run(root, f"{after}; dvc gc -w -f")
    plan(root)
    assert held(root) == {"first.svs": "first", "new.svs": "the only copy", "table.csv": "one"}


def test_slides_take_their_room_once_and_a_table_can_be_edited(root):
    slide, table = root / "data/slides/first.svs", root / "data/table.csv"
    assert any(path.samefile(slide) for path in (root / ".dvc/cache").rglob("*"))
    assert table.stat().st_nlink == 1 and table.stat().st_mode & 0o200


def test_an_earlier_version_comes_back_and_what_it_replaces_is_set_aside(root):
    (root / "data/table.csv").write_text("two")
    (root / "data/slides/first.svs").unlink()
    plan(root)
    run(root, "git restore data.dvc; dvc checkout")
    assert "table.csv: moved to" in plan(root)
    assert held(root) == {"first.svs": "first", "table.csv": "one"}
    assert [path.read_text() for path in root.glob("set-aside/*/table.csv")] == ["two"]
    assert not shell(root, "git", "status", "--porcelain")


def test_a_clone_follows_the_team_and_is_asked_when_both_changed_a_file(root, tmp_path):
    clone = tmp_path / "clone"
    run(root, f"dvc push -q; git clone -q . {clone}")
    assert "Run `dvc pull`" in plan(clone, status=1)
    run(clone, "git diff --exit-code; dvc pull -q; dvc repro -q; git diff --exit-code")
    assert held(clone) == held(root)

    (root / "data/slides/first.svs").rename(root / "data/slides/renamed.svs")
    (root / "data/table.csv").write_text("theirs")
    (clone / "data/table.csv").write_text("mine")
    plan(root)
    commit(root)
    run(root, f"dvc push -q; cd {clone}; git pull -q")
    assert "Run `dvc pull`" in plan(clone, status=1)
    run(clone, "dvc pull -q")
    assert "another version of data/table.csv" in plan(clone, status=1)
    assert held(clone) == {"first.svs": "first", "table.csv": "mine"}
    (clone / "data/table.csv").rename(tmp_path / "mine.csv")
    plan(clone)
    assert held(clone) == {"renamed.svs": "first", "table.csv": "theirs"}


def cached(root):
    return {path.read_bytes() for path in (root / ".dvc/cache").rglob("*") if path.is_file()}


def test_what_dvcignore_names_is_not_versioned(root):
    (root / "data/keys").mkdir()
    (root / "data/keys/names.csv").write_text("who is who")
    (root / ".dvcignore").write_text("/data/keys\n")
    plan(root)
    assert b"who is who" not in cached(root)
    (root / ".dvcignore").write_text("")
    plan(root)
    assert b"who is who" in cached(root)


def test_a_deleted_slide_stays_deleted_in_a_copy_of_the_project(root, tmp_path):
    (root / "data/slides/first.svs").unlink()
    copied = shutil.copytree(root, tmp_path / "copy")
    assert "no longer has slides/first.svs" in plan(copied)
    assert held(copied) == {"table.csv": "one"}


def test_a_slide_overwritten_through_its_link_is_not_served_as_the_earlier_one(root):
    run(root, "dvc push -q; chmod u+w data/slides/first.svs; printf other > data/slides/first.svs")
    run(root, "chmod a-w data/slides/first.svs")
    plan(root)
    run(root, "git restore data.dvc; dvc pull -q")
    plan(root)
    assert held(root)["first.svs"] == "first"


@pytest.mark.parametrize("links", ["hardlink", "symlink"])
def test_a_project_whose_data_dvc_could_delete_is_upgraded_by_its_next_run(root, links):
    shutil.rmtree(root / ".coverslip")
    (root / "data.dvc").unlink()
    (root / ".gitignore").write_text("/data\n/.coverslip/\n")
    (root / "dvc.yaml").write_text(
        (root / "dvc.yaml").read_text().replace("true\n", "true\n    deps:\n    - data\n")
    )
    run(root, f"dvc config cache.type {links}; dvc add -q data; git add -A; git commit -qm old")
    (root / ".coverslip/store").mkdir(parents=True)
    (root / ".coverslip/store/kept").symlink_to((root / "data/slides/first.svs").resolve())
    assert "is upgraded" in run(root, "dvc repro")
    commit(root)
    (root / "data/slides/new.svs").write_text("the only copy")
    assert "is upgraded" not in run(root, "dvc repro; git restore .; dvc checkout -f")
    (root / "data/slides/unrecorded.svs").write_text("too")
    run(root, "git checkout -q HEAD~; dvc checkout -f")
    assert (root / "data/slides/unrecorded.svs").read_text() == "too"
    assert ".svs" not in run(root, "git add -An; git checkout -q main; rm data/*/unrecorded.svs")
    plan(root)
    shutil.rmtree(root / ".dvc/cache")
    assert held(root) == {"first.svs": "first", "new.svs": "the only copy", "table.csv": "one"}
    assert (root / ".coverslip/store/kept").read_text() == "first"
    assert (root / "data/table.csv").stat().st_nlink == 1


def test_git_takes_nothing_that_lay_in_the_folder_before_init(tmp_path):
    for name in ("clinical.csv", "bags/MRN4711.h5", "notes/MRN4711.md", "pipelines/MRN4711.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("MRN4711")
    (tmp_path / "notes/analysis.py").write_text("my_code = 1")
    cli(tmp_path, "init", ".")
    (tmp_path / "dvc.yaml").write_text("stages: {plan: {cmd: coverslip stage plan}}")
    (tmp_path / ".dvc/config.local").write_text("# MRN4711")
    commit(tmp_path)
    run(tmp_path, "dvc exp run -q -n one; dvc exp apply one")
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    objects = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert b"my_code" in objects and b"MRN4711" not in objects
    assert (tmp_path / "bags/MRN4711.h5").exists()
