import numpy as np
import pytest

from coverslip.slides.slide import open_slide
from coverslip.slides.source import SlideError
from support.converted import assert_reads, blurred, reduced, section, write_czi


def test_scenes_keep_their_places_and_the_fill_of_a_coarse_tile_is_white(tmp_path):
    left, top, first, second = -5000, 700, section(), section(1)
    tiles = [
        (first[:, :400], left, top, 1, {}),
        (first[:, 360:], left + 360, top, 1, {}),
        (np.pad(reduced(first), [(0, 50), (0, 200), (0, 0)]), left, top, 4, {}),
        (second, left + 800, top + 200, 1, {"S": 1}),
        (np.pad(reduced(second), [(50, 0), (200, 0), (0, 0)]), left, top, 4, {"S": 1}),
    ]
    both = np.full((600, 1440, 3), 255, np.uint8)
    both[:400, :640], both[200:, 800:] = first, second
    assert_reads(path := write_czi(tmp_path / "s.CZI", tiles), both)
    assert len(open_slide(path).source.levels) == 2


@pytest.mark.parametrize("compression", [4, 6], ids=["JPEG XR", "Zstandard"])
def test_the_sharpest_focal_plane_is_read(tmp_path, compression):
    planes = [(blurred(section()), 0, 0, 1, {"Z": 4}), (section(), 0, 0, 1, {"Z": 3})]
    assert "plane 1 of 2" in assert_reads(
        write_czi(tmp_path / "s.czi", planes, compression), section()
    )


def test_a_file_that_lacks_tiles_or_their_directory_is_refused(tmp_path):
    path = write_czi(tmp_path / "s.czi", [(section(), x, 0, 1, {}) for x in (0, 640)])
    whole = bytearray(path.read_bytes())
    path.write_bytes(whole[: whole.index(b"ZISRAWDIRECTORY")].ljust(len(whole), b"\0"))
    with pytest.raises(SlideError, match="cut short"):
        open_slide(path)
    whole[whole.rindex(b"DV") + 14] = 1  # the number of the file that holds the last tile
    path.write_bytes(whole)
    with pytest.raises(SlideError, match="in other files"):
        open_slide(path)


def test_fluorescence_and_a_cut_file_are_refused_with_their_causes(tmp_path):
    channels = [(section()[..., c].astype("u2"), 0, 0, 1, {"C": c}) for c in range(2)]
    with pytest.raises(SlideError, match="2 channels of uint16, as in fluorescence"):
        open_slide(path := write_czi(tmp_path / "s.czi", channels))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(SlideError, match="cut short"):
        open_slide(path)
