import logging

import numpy as np
import pytest
import tifffile

from coverslip.slides.slide import open_slide
from coverslip.slides.source import SlideError
from support.converted import (
    HALF_MICRON,
    add_image,
    assert_reads,
    blurred,
    label,
    reduced,
    section,
    write_ome,
)
from support.slides import damage, read

APART = section().transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("pixels", "axes", "options", "tolerance"),
    [
        (section(), "YXS", {"compression": "jpeg"}, 2),
        (section(), "YXS", {"compression": "jpeg2000"}, 0),
        (section(), "YXS", {"compression": "lzw", "predictor": True}, 0),
        (section(), "YXS", {"tile": None, "rowsperstrip": 7, "compression": "zlib"}, 0),
        (section(), "YXS", {"tile": None, "pyramid": False}, 0),
        (APART, "SYX", {"planarconfig": "separate", "compression": "zstd"}, 0),
        (APART, "CYX", {"compression": "jpeg"}, 1),
    ],
)
def test_every_layout_gives_the_same_pixels(tmp_path, pixels, axes, options, tolerance):
    path = write_ome(tmp_path / "s.OME.BTF", pixels, axes, **options)
    assert assert_reads(path, section(), tolerance) == ""
    assert len(open_slide(path).source.levels) == 1 + options.get("pyramid", True)


@pytest.mark.parametrize(
    "channels", [{"Name": ["Blue", "Red", "Green"]}, {"Color": [65535, -16776961, 16711935]}]
)
def test_channels_are_put_in_order_by_name_or_colour(tmp_path, channels):
    metadata = HALF_MICRON | {"Channel": channels}
    assert_reads(
        write_ome(tmp_path / "s.tif", APART[[2, 0, 1]], "CYX", metadata=metadata), section()
    )


@pytest.mark.parametrize(
    ("photograph", "options", "noted"),
    [
        (label(), {"metadata": HALF_MICRON | {"Name": "label"}}, False),
        (label(), {"metadata": HALF_MICRON | {"Name": "a b.vsi - Macro image"}}, False),
        (label(), {"metadata": HALF_MICRON | {"Name": "SlidePreview"}}, False),
        (label(), {"metadata": HALF_MICRON | {"Name": "S0_label.jpg"}}, False),
        (label(), {"metadata": {"Name": "Etikett", "PhysicalSizeX": 2.7}}, True),
        (label(), {"metadata": {}}, True),
        (label(256, 256), {"pyramid": False}, True),  # the scan's pixel size was copied to it
        (label(100, 160), {"pyramid": False}, False),  # and it is shaped as a pyramid level
    ],
)
def test_a_photograph_is_never_read_whatever_its_name(tmp_path, photograph, options, noted):
    with tifffile.TiffWriter(tmp_path / "s.ome.tif") as tiff:
        add_image(tiff, photograph, **options)
        add_image(tiff, section(), metadata=HALF_MICRON | {"Name": "label_study.vsi - macrophages"})
    assert ("not read" in assert_reads(tmp_path / "s.ome.tif", section())) == noted


def test_a_file_of_only_a_label_is_refused(tmp_path):
    path = write_ome(tmp_path / "s.ome.tif", label(), metadata=HALF_MICRON | {"Name": "Label"})
    with pytest.raises(SlideError, match="named as label"):
        open_slide(path)


def test_every_region_is_read_and_damage_in_one_is_seen(tmp_path):
    second = section(1)[:256, :384]
    with tifffile.TiffWriter(path := tmp_path / "s.ome.tif") as tiff:
        add_image(tiff, section(), compression="zlib")
        add_image(tiff, second, tile=(64, 64), compression="zlib")
    both = np.full((400, 2688 + 384, 3), 255, np.uint8)
    both[:, :640], both[:256, 2688:] = section(), second
    assert "2 scanned regions" in assert_reads(path, both)
    damage(path, [0], page=1)
    (tiles,) = open_slide(path).read_tiles(np.array([[0, 0], [2688, 0]]), 64, 64)
    assert tiles.damaged.tolist() == [False, True]


@pytest.mark.parametrize("axes", ["ZYXS", "ZCYX", "CZYX"])
def test_the_sharpest_focal_plane_is_read(tmp_path, axes):
    stack = np.array([blurred(section())] * 3 + [section()])
    stack = stack.transpose(["ZYXC".index(axis) for axis in axes.replace("S", "C")])
    note = assert_reads(write_ome(tmp_path / "s.ome.tif", stack, axes), section())
    assert "focal plane 4 of 4" in note


@pytest.mark.parametrize(
    ("pixels", "axes", "metadata", "cause"),
    [
        (section().astype("u2"), "YXS", {}, "3 channels of uint16"),
        (APART[[0, 1, 2, 0]], "CYX", {}, "4 channels of uint8, as in fluorescence"),
        (APART, "CYX", {"Channel": {"Name": ["DAPI", "CD8", "Cy5"]}}, r"fluorescence \(DAPI, Cy5"),
        (255 - APART, "CYX", {}, "dark, as in fluorescence"),
        (np.array([section()] * 2), "TYXS", {}, "2 time points"),
    ],
)
def test_what_is_not_brightfield_is_refused_with_its_cause(tmp_path, pixels, axes, metadata, cause):
    with pytest.raises(SlideError, match=rf"s\.ome\.tif: .*{cause}"):
        open_slide(write_ome(tmp_path / "s.ome.tif", pixels, axes, metadata=HALF_MICRON | metadata))


@pytest.mark.parametrize("kept", [0.3, 0.7, 0.9999])
def test_a_cut_file_never_falls_back_on_its_label(tmp_path, kept):
    with tifffile.TiffWriter(path := tmp_path / "s.ome.tif") as tiff:
        add_image(tiff, label(), metadata={"Name": "label"})
        add_image(tiff, section())
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(SlideError, match="again"):
        open_slide(path, mpp=0.5)


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg", "jpeg2000"])
def test_a_tile_that_stops_early_is_damaged_and_not_filled_in(tmp_path, compression):
    path = write_ome(tmp_path / "s.ome.tif", section(), compression=compression)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        lengths = list(tiff.pages.first.databytecounts)
        lengths[6] = lengths[6] * 3 // 4
        tiff.pages.first.tags["TileByteCounts"].overwrite(lengths)
    (tiles,) = open_slide(path).read_tiles(np.array([[0, 0], [128, 128]]), 128, 128)
    assert tiles.damaged.tolist() == [False, True]


def test_an_absent_plane_is_refused_with_no_line_from_tifffile(tmp_path, monkeypatch, capsys):
    path = write_ome(tmp_path / "s.ome.tif", APART, "CYX")
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('Count="3"', 'Count="2"'))
    monkeypatch.setattr(logging.getLogger(), "handlers", [])  # as in the command
    with pytest.raises(SlideError, match="planes that its header lists are absent"):
        open_slide(path)
    assert not capsys.readouterr().err


def test_a_header_leads_to_no_other_file(tmp_path):
    other, path = (write_ome(tmp_path / f"{name}.ome.tif", section()) for name in "ab")
    link = f'><UUID FileName="{other.name}">urn:uuid:1</UUID></TiffData></Pixels>'
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace("/></Pixels>", link))
    with pytest.raises(SlideError, match=r"other files \(a\.ome\.tif\)"):
        open_slide(path)


def test_tiles_come_from_the_subifd_pyramid(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "s.ome.tif") as tiff:
        tiff.write(section(), tile=(128, 128), subifds=1, metadata=HALF_MICRON)
        tiff.write(reduced(section(1)), tile=(128, 128), subfiletype=1)
    (tile,) = read(open_slide(path), [(0, 0)], 256, 64)
    assert np.array_equal(tile, reduced(section(1))[:64, :64])
