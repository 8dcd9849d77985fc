import pandas as pd
import pytest

from coverslip.core.errors import CoverslipError
from coverslip.core.files import atomic, require_format
from coverslip.core.hashing import files_below
from coverslip.core.output_folder import OutputFolder
from coverslip.core.spreadsheet import write_csv
from support.projects import shell


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "a") as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"a": "old"}


def test_a_format_from_a_later_release_is_refused():
    with pytest.raises(CoverslipError, match="Upgrade"):
        require_format(2, 1, "model.json")


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "nas").mkdir()
    (tmp_path / "nas" / "a.svs").touch()
    (tmp_path / "slides").mkdir()
    (tmp_path / "slides" / "more").symlink_to(tmp_path / "nas")
    (tmp_path / "nas" / "back").symlink_to(tmp_path / "slides")
    assert [p.name for p in files_below(tmp_path / "slides")] == ["a.svs"]


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"id": ["=1+1", "007"], "x": [-1.5, 2]}))
    assert (tmp_path / "t.csv").read_text() == "id,x\n'=1+1,-1.5\n007,2\n"


def test_results_never_land_where_git_would_take_them(tmp_path):
    shell(tmp_path, "git", "init")
    (tmp_path / "empty").mkdir()
    for name in ("empty", "new", "new"):
        OutputFolder(tmp_path / name).prepare()
        (tmp_path / name / "predictions.csv").touch()
    assert not shell(tmp_path, "git", "status", "--porcelain")
    with pytest.raises(CoverslipError, match="name patients"):
        OutputFolder(tmp_path).prepare()
