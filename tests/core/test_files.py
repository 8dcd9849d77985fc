import pytest

from coverslip.core.errors import CoverslipError
from coverslip.core.files import atomic, link, require_format


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "a") as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"a": "old"}


def test_a_format_from_a_later_release_is_refused():
    with pytest.raises(CoverslipError, match="Upgrade"):
        require_format(2, 1, "model.json")


def test_a_link_to_dvcs_symlink_outlives_the_cache(tmp_path):
    (tmp_path / "cached").write_text("weights")
    (tmp_path / "output").symlink_to(tmp_path / "cached")
    link(tmp_path / "output", tmp_path / "store/kept")
    (tmp_path / "cached").unlink()
    assert (tmp_path / "store/kept").read_text() == "weights"
