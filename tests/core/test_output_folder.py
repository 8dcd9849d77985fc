import pytest
from hypothesis import given
from hypothesis import strategies as st

from coverslip.core.errors import CoverslipError
from coverslip.core.output_folder import OccupiedError, OutputFolder
from support.projects import shell

NAMES = st.sampled_from(["a.csv", "b.png", "tables/c.csv"])
STEPS = st.tuples(st.sampled_from(["user", "one", "two"]), st.sets(NAMES))


def on_disk(folder):
    files = (path for path in folder.rglob("*.*") if ".receipts" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


@given(st.lists(STEPS, max_size=8))
def test_only_a_sources_own_unchanged_files_are_ever_replaced(tmp_path_factory, steps):
    folder, expected = OutputFolder(tmp_path_factory.mktemp("out")), {}

    def write(into, who, names, number):
        (into / "tables").mkdir(exist_ok=True)
        for name in names:
            (into / name).write_text(f"{who} {number}")

    for number, (who, names) in enumerate(steps):
        others = {name: text for name, text in expected.items() if not text.startswith(who)}
        if who == "user":
            write(folder.path, who, names, number)
            expected |= dict.fromkeys(names, f"{who} {number}")
        elif names & others.keys():
            with pytest.raises(OccupiedError), folder.writing(who) as scratch:
                write(scratch, who, names, number)
        else:
            with folder.writing(who) as scratch:
                write(scratch, who, names, number)
            expected = others | dict.fromkeys(names, f"{who} {number}")
        assert on_disk(folder.path) == expected


def test_a_folder_is_refused_if_git_would_take_any_kind_of_result(tmp_path):
    shell(tmp_path, "git", "init")
    (tmp_path / ".gitignore").write_text("*.csv\n")
    with pytest.raises(CoverslipError, match="in a git repository"):
        OutputFolder(tmp_path).prepare()


def test_results_never_land_where_git_would_take_them(tmp_path):
    shell(tmp_path, "git", "init")
    (tmp_path / "empty").mkdir()
    for name in ("empty", "new", "new"):
        OutputFolder(tmp_path / name).prepare()
        (tmp_path / name / "predictions.csv").touch()
    assert not shell(tmp_path, "git", "status", "--porcelain")
    with pytest.raises(CoverslipError, match="name patients"):
        OutputFolder(tmp_path).prepare()
