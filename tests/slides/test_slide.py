import io
import struct
import tracemalloc
from collections import Counter

import cv2
import numpy as np
import openslide
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from coverslip.demo.pyramid import write_pyramid
from coverslip.slides.cutting import choose_level
from coverslip.slides.formats.openslide_source import OpenSlideSource
from coverslip.slides.reading import TileStream
from coverslip.slides.settings import Tiling
from coverslip.slides.slide import Slide, open_slide
from coverslip.slides.source import Level, SlideError, Source
from coverslip.slides.tiling import plan_tiles
from support import slides as made

CORNERS = [(0, 0), (200, 130), (479, 481), (700, 300)]


def against_openslide(path, monkeypatch):
    reference = openslide.OpenSlide(path)
    monkeypatch.setattr(OpenSlideSource, "read_block", None)  # so that only the fast path can serve
    slide = open_slide(path)
    for size0, tolerance in ((256, 0), (512, 2.5)):
        corners = [(x + 300 & ~1, y + 300 & ~1) for x, y in CORNERS]
        for corner, tile in zip(corners, made.read(slide, corners, size0, 256), strict=True):
            theirs = np.array(reference.read_region(corner, 0, (size0, size0)))[..., :3]
            theirs = cv2.resize(theirs, (256, 256), interpolation=cv2.INTER_AREA)
            assert np.abs(tile - theirs.astype(int)).mean() <= tolerance


@pytest.mark.parametrize("kind", ["rgb with shared tables", "ycbcr"])
def test_the_fast_path_gives_openslides_pixels(tmp_path, monkeypatch, kind):
    image = made.scene(mpp=0.4)
    if kind == "ycbcr":
        write_pyramid(tmp_path / "s.tif", image, 0.4)
    else:
        made.write_svs(tmp_path / "s.tif", image)
    against_openslide(tmp_path / "s.tif", monkeypatch)


@pytest.mark.parametrize(
    "name", ["cmu-1-small-region.svs", "006f6aa35a78965c92fffd1fbd53a058.tiff"]
)
def test_the_fast_path_on_real_slides(real_data, monkeypatch, name):
    against_openslide(real_data / "slides" / name, monkeypatch)


NOISE = np.random.default_rng(0).integers(0, 255, (700, 1100, 3), np.uint8)


@given(st.integers(-300, 1200), st.integers(-300, 800), st.integers(1, 600))
def test_a_tile_anywhere_is_a_crop_of_the_slide_on_white(x, y, side):
    padded = np.pad(NOISE, [(1000, 1000), (1000, 1000), (0, 0)], constant_values=255)
    (tile,) = made.read(made.slide_of(NOISE, 0.5), [(x, y)], side, side)
    assert np.array_equal(tile, padded[y + 1000 :, x + 1000 :][:side, :side])


def test_each_block_is_decoded_once(monkeypatch):
    slide, decoded = made.slide_of(np.tile(NOISE, (4, 4, 1)), 0.5), Counter()
    read = slide.source.read_block
    monkeypatch.setattr(slide.source, "read_block", lambda *at: decoded.update([at]) or read(*at))
    made.read(slide, [(x, y) for y in range(0, 2800, 200) for x in range(0, 4400, 200)], 257, 224)
    assert len(decoded) == 6 * 9
    assert set(decoded.values()) == {1}


@pytest.mark.parametrize("factor", [4.0001, 3.9998, 3.0])
def test_inexact_downsamples_use_the_intended_level_and_keep_their_place(tmp_path, factor):
    width = 40_001 if factor > 4 else 19_999
    image = made.glass(600, width)
    image[480:528, width - 120 : width - 72] = 0
    write_pyramid(tmp_path / "s.tiff", image, 0.25, (1, factor))
    slide, wanted = open_slide(tmp_path / "s.tiff"), round(factor)
    assert slide.source.levels[1].width * wanted != width
    assert choose_level(slide.source.levels, wanted) == (1, 1)
    (tile,) = made.read(slide, [(width - 240, 360)], 64 * wanted, 64)
    assert np.abs(made.centre_of_dark(tile) - 144 / wanted).max() <= 1


def test_transparency_is_white_and_gives_no_tiles(tmp_path):
    rgba = np.zeros((512, 1024, 4), np.uint8)
    rgba[:, :512] = (*made.PINK, 255)
    rgba[:8, :8, 3] = 128
    Image.fromarray(rgba).save(tmp_path / "s.png")
    made.write_tiff(tmp_path / "s.tiff", rgba, extrasamples=["unassalpha"])
    for name in ("s.png", "s.tiff"):
        slide = open_slide(tmp_path / name, mpp=0.5)
        first, empty, edge = made.read(slide, [(0, 0), (600, 0), (0, 400)], 256, 256)
        assert first[0, 0] == pytest.approx((np.array(made.PINK) + 255) / 2, abs=2)
        assert empty.min() == edge[112:].min() == 255
        assert plan_tiles(slide, Tiling()).coords.tolist() == [
            [0, 0],
            [256, 0],
            [0, 256],
            [256, 256],
        ]


def test_colour_profiles_apply_to_tiles_and_overviews_on_request(tmp_path):
    srgb = ImageCms.createProfile("sRGB")
    profile = bytearray(ImageCms.ImageCmsProfile(srgb).tobytes())
    red, green = profile.index(b"rXYZ"), profile.index(b"gXYZ")
    struct.pack_into("4s", profile, red, b"gXYZ")  # a scanner whose primaries are swapped
    struct.pack_into("4s", profile, green, b"rXYZ")
    image = np.full((512, 512, 3), made.PINK, np.uint8)
    slide = open_slide(
        made.write_tiff(tmp_path / "s.tiff", image, iccprofile=bytes(profile)), mpp=1
    )
    wanted = np.array(ImageCms.profileToProfile(Image.fromarray(image), io.BytesIO(profile), srgb))[
        0, 0
    ]
    assert np.abs(wanted - image[0, 0].astype(int)).max() > 30
    assert made.read(slide, [(0, 0)], 64, 64, icc=True)[0, 5, 5] == pytest.approx(
        wanted.astype(int), abs=2
    )
    assert slide.overview(8, icc=True)[5, 5] == pytest.approx(wanted.astype(int), abs=2)
    assert tuple(made.read(slide, [(0, 0)], 64, 64)[0, 5, 5]) == made.PINK


@pytest.mark.parametrize("fast", [True, False])
def test_a_damaged_tile_is_counted_and_too_many_fail_the_slide(tmp_path, fast):
    path, image = tmp_path / "s.tiff", np.full((1280, 1280, 3), made.PINK, np.uint8)
    if fast:
        write_pyramid(path, image, 0.5, (1,))
    else:
        made.write_tiff(path, image)

    def stream():
        slide = open_slide(path, mpp=0.5)
        return TileStream(slide, plan_tiles(slide, Tiling()), Tiling(), 256, readers=2)

    made.damage(path, [6])
    tiles = stream()
    assert np.abs(np.array(list(tiles)) - np.array(made.PINK)).max() < 4
    assert (tiles.damaged, len(tiles.grid.coords)) == (1, 24)
    assert [256, 256] not in tiles.grid.coords.tolist()
    made.damage(path, [7, 8])
    with pytest.raises(SlideError, match=r"s\.tiff: at least 3 of 25 tiles"):
        list(stream())


def test_a_damaged_upper_level_hides_no_tissue(tmp_path):
    path = made.write_scene(tmp_path / "s.tiff", mpp=0.25)
    whole = plan_tiles(open_slide(path), Tiling())
    made.damage(path, [5], page=1)
    assert plan_tiles(open_slide(path), Tiling()).tissue_mm2 == pytest.approx(
        whole.tissue_mm2, rel=0.02
    )


class Giant(Source):
    def __init__(self):
        self.levels, self.properties = [Level(100_000, 100_000, 2048, 2048)], {}

    def read_block(self, level, column, row):
        raise AssertionError("blocks are served shrunk")

    def block(self, level, column, row, shrink):
        return np.full((2048 // shrink, 2048 // shrink, 3), made.PINK, np.uint8)


@pytest.mark.long
def test_a_giant_slide_without_a_pyramid_is_planned_in_bounded_memory():
    tracemalloc.start()
    plan = plan_tiles(Slide(Giant(), "giant", mpp=0.25), Tiling())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(plan.coords) >= 195**2
    assert peak < 1 << 30


@pytest.mark.parametrize("content", [b"", b"II*\0\x08\0\0\0", b"not a slide"])
def test_a_broken_file_is_named(tmp_path, content):
    (tmp_path / "x.svs").write_bytes(content)
    with pytest.raises(SlideError, match=r"x\.svs: (cannot be read|.* empty|.* cut short)"):
        open_slide(tmp_path / "x.svs")
