import zlib

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from coverslip.demo.pyramid import jpeg_tiles, write_pyramid
from coverslip.slides.slide import open_slide
from coverslip.slides.source import SlideError
from support.converted import assert_reads, label, reduced, section, write_ome
from support.slides import read, write_svs

TILED = {"tile": (128, 128), "metadata": None}
HALF_MICRON = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}
YCBCR = cv2.cvtColor(section(), cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]


def test_webp_tiles_and_a_subifd_pyramid_are_read(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "s.tif") as tiff:
        tiff.write(section(), compression="webp", subifds=1, **TILED, **HALF_MICRON)
        tiff.write(reduced(section()), compression="webp", subfiletype=1, **TILED)
    assert_reads(path, section())
    assert len(open_slide(path).source.levels) == 2


@pytest.mark.parametrize("stored", [(6, 7, 12), (8, 19)])
def test_a_sparse_file_has_the_scanned_area_that_openslide_gives(tmp_path, stored):
    tiles = (zlib.compress(bytes(128 * 128 * 3)) if index in stored else b"" for index in range(20))
    options = {"shape": section().shape, "dtype": "u1", "compression": "zlib"}
    tifffile.imwrite(path := tmp_path / "s.tif", tiles, **options, **TILED, **HALF_MICRON)
    theirs, slide = openslide.OpenSlide(path).properties, open_slide(path)
    assert slide.bounds == tuple(int(theirs[f"openslide.bounds-{k}"]) for k in slide.bounds._fields)
    assert read(slide, [(0, 0)], 128, 128).min() == 255


def test_a_label_is_neither_the_scan_nor_a_level_of_it(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "s.tif") as tiff:
        tiff.write(label(), **TILED)
        tiff.write(section(), **TILED, **HALF_MICRON)
        tiff.write(label(160, 160), subfiletype=1, **TILED)
        tiff.write(label(100, 160), subfiletype=1, description="Macro", **TILED)
    assert "not read" in assert_reads(path, section())


def test_a_file_that_is_cut_after_its_label_is_refused(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "s.tif") as tiff:
        for pixels in (label(), section()):
            tiff.write(pixels, **TILED)
    with tifffile.TiffFile(path) as tiff:
        second = tiff.pages[1].offset
    whole = path.read_bytes()
    for left in (whole[:-100], whole[:second], whole[:second].ljust(len(whole), b"\0")):
        path.write_bytes(left)
        with pytest.raises(SlideError, match="cut short"):
            open_slide(path, mpp=0.5)


def test_a_label_saved_beside_the_slides_is_refused(tmp_path):
    Image.fromarray(label()).save(tmp_path / "S0_Label.jpg")
    Image.fromarray(label()).save(tmp_path / "S0_overview (1).jpg")
    tifffile.imwrite(tmp_path / "S0.macro.TIF", label(), **TILED, **HALF_MICRON)
    write_ome(tmp_path / "S0_label.ome.tif", label())
    for path in tmp_path.iterdir():
        with pytest.raises(SlideError, match=r"named as the \w+ photograph"):
            open_slide(path, mpp=0.5)


def test_a_large_fine_scan_is_read_whatever_its_name(tmp_path):
    pixels = np.full((2048, 2048, 3), 240, np.uint8)
    tifffile.imwrite(tmp_path / "node_macro.tif", pixels, **TILED, **HALF_MICRON)
    assert open_slide(tmp_path / "node_macro.tif").mpp == 0.5


def test_subsampled_jpeg_tagged_as_rgb_is_decoded_as_ycbcr(tmp_path):
    options = {"shape": section().shape, "dtype": "u1", "compression": "jpeg", "tile": (256, 256)}
    tifffile.imwrite(path := tmp_path / "s.tif", jpeg_tiles(section()), **options, **HALF_MICRON)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(2)
    assert_reads(path, section(), 2)


def test_ycbcr_tagged_as_rgb_is_known_by_its_glass(tmp_path):
    assert "YCbCr" in assert_reads(write_svs(tmp_path / "s.svs", YCBCR), section(), 2)


def test_salmon_tissue_is_not_taken_for_ycbcr(tmp_path):
    pixels = section().copy()
    pixels[:256, :384] = (243, 128, 128)
    tifffile.imwrite(tmp_path / "s.tif", pixels, **TILED, **HALF_MICRON)
    assert assert_reads(tmp_path / "s.tif", pixels) == ""


def scn_image(pixels, nanometres, power, page, levels):
    height, width = pixels.shape[:2]
    pages = "".join(
        f'<dimension sizeX="{width // 4**r}" sizeY="{height // 4**r}" r="{r}" ifd="{page + r}"/>'
        for r in range(levels)
    )
    return (
        f'<image><pixels sizeX="{width}" sizeY="{height}">{pages}</pixels><view offsetX="9"'
        f' offsetY="9" sizeX="{width * nanometres}" sizeY="{height * nanometres}"/><scanSettings>'
        f"<objectiveSettings><objective>{power}</objective></objectiveSettings>"
        "<illuminationSettings><illuminationSource>brightfield</illuminationSource>"
        "</illuminationSettings></scanSettings></image>"
    )


def test_an_scn_that_openslide_refuses_is_read_without_its_macro(tmp_path):
    header = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        '<collection sizeX="9000000" sizeY="9000000">'
        f"{scn_image(label(), 9000, 0.6, 0, 1)}{scn_image(section(), 500, 20, 1, 2)}"
        "</collection></scn>"
    )
    with tifffile.TiffWriter(path := tmp_path / "s.scn") as tiff:
        tiff.write(label(), description=header, **TILED)
        for pixels in (section(), reduced(section())):
            tiff.write(pixels, **TILED)
    with pytest.raises(openslide.OpenSlideError, match="dissimilar"):
        openslide.OpenSlide(path)
    assert assert_reads(path, section()) == ""


def sharpness(tile):
    """The spread of the steps between rows, in brightness and in each of the two colours."""
    return np.diff(cv2.cvtColor(tile, cv2.COLOR_RGB2YCrCb).astype(int), axis=0).std(axis=(0, 1))


@pytest.mark.parametrize(("size0", "tolerance"), [(256, 0.05), (366, 0.05), (528, 0.15)])
def test_a_tile_is_as_sharp_as_openslide_and_pillow_give_it(tmp_path, size0, tolerance):
    noise = np.random.default_rng(0).integers(0, 255, (600, 600, 3), np.uint8)
    write_pyramid(path := tmp_path / "s.tif", cv2.GaussianBlur(noise, (0, 0), 0.6), 0.25, (1,))
    theirs = openslide.OpenSlide(path).read_region((30, 50), 0, (size0, size0)).convert("RGB")
    theirs = np.asarray(theirs.resize((224, 224), Image.Resampling.BILINEAR))
    (ours,) = read(open_slide(path), [(30, 50)], size0, 224)
    assert sharpness(ours) == pytest.approx(sharpness(theirs), rel=tolerance)
