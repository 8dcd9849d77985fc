from coverslip.core.hashing import files_below


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "nas").mkdir()
    (tmp_path / "nas" / "a.svs").touch()
    (tmp_path / "slides").mkdir()
    (tmp_path / "slides" / "more").symlink_to(tmp_path / "nas")
    (tmp_path / "nas" / "back").symlink_to(tmp_path / "slides")
    assert [p.name for p in files_below(tmp_path / "slides")] == ["a.svs"]
