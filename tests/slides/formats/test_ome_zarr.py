import shutil

import numpy as np
import pytest
import zarr

from coverslip.slides.discovery import find_slides
from coverslip.slides.slide import open_slide
from coverslip.slides.source import SlideError
from support.converted import assert_reads, blurred, label, reduced, section, write_ngff


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_the_sharpest_plane_is_read_with_its_channels_in_order(tmp_path, version):
    bgr = section()[..., ::-1]
    omero = {"channels": [{"color": colour} for colour in ("0000FF", "00FF00", "FF0000")]}
    path = write_ngff(tmp_path / "s.ome.zarr", [bgr, blurred(bgr)], version, omero=omero)
    assert "focal plane 1 of 2" in assert_reads(path, section())


def test_a_converted_store_is_one_slide_and_its_label_is_not_read(tmp_path):
    store = tmp_path / "S0.ZARR"
    zarr.open_group(store, mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    write_ngff(store / "0", [label()], name="label image")
    write_ngff(store / "1", [section()])
    assert [(slide.id, slide.path) for slide in find_slides(tmp_path)] == [("S0", store)]
    assert_reads(store, section())


def test_an_absent_chunk_is_white_if_unscanned_and_damaged_if_lost(tmp_path):
    pixels = section().copy()
    pixels[256:, :256] = 0  # zarr stores no chunk that is all fill
    path = write_ngff(tmp_path / "s.zarr", [pixels])
    (path / "4").rename(tmp_path / "coarse")
    with pytest.raises(SlideError, match="absent"):
        open_slide(path)
    (tmp_path / "coarse").rename(path / "4")
    (path / "1/0.1.0.0.1").unlink()
    (path / "1/0.0.0.0.2").write_bytes(b"garbled")
    corners = np.array([[0, 0], [0, 256], [256, 0], [512, 0]])
    (tiles,) = open_slide(path).read_tiles(corners, 64, 64)
    assert tiles.damaged.tolist() == [False, False, True, True]
    assert tiles.pixels[1].min() == 255


def test_a_half_copied_store_loses_no_tissue_in_silence(tmp_path):
    path = write_ngff(tmp_path / "s.zarr", [section()])

    def remove(pattern):
        for chunk in path.glob(pattern):
            chunk.unlink()

    remove("1/0.*.0.1.0")  # which is mostly glass
    (tiles,) = open_slide(path).read_tiles(np.array([[0, 0], [0, 256]]), 64, 64)
    assert tiles.damaged.tolist() == [False, True]
    remove("4/0.*")
    assert np.array_equal(open_slide(path).overview(4)[:60], reduced(section())[:60])
    remove("1/0.*")
    with pytest.raises(SlideError, match="no pixels"):
        open_slide(path)


def test_a_copy_without_hidden_files_is_named_and_other_stores_are_no_slides(tmp_path, caplog):
    write_ngff(tmp_path / "whole", [section()])
    shutil.copytree(tmp_path / "whole", tmp_path / "cut.zarr", ignore=shutil.ignore_patterns(".*"))
    zarr.open_group(tmp_path / "features.zarr", mode="w").create_array("x", data=np.ones(3))
    cut, whole = find_slides(tmp_path)
    assert (cut.id, whole.id) == ("cut", "whole")
    assert "hold no slide: features.zarr" in caplog.text
    with pytest.raises(SlideError, match=r"cut\.zarr: .*hidden files"):
        open_slide(cut.path)


def test_sixteen_bits_are_refused(tmp_path):
    with pytest.raises(SlideError, match="uint16"):
        open_slide(write_ngff(tmp_path / "s.zarr", [section().astype("u2")]))
