import numpy as np
import pytest

import coverslip
from coverslip.demo.pyramid import write_pyramid

MPP = 0.2527


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """Red rises by one level for each 2 µm to the right, and green for each 2 µm down."""
    y, x = (np.indices((1500, 2000)) + 0.5) * MPP / 2
    image = np.stack([x, y, 0 * x], -1).round().astype("u1")
    write_pyramid(path := tmp_path_factory.mktemp("slide") / "ramp.tiff", image, MPP)
    with coverslip.open_slide(path) as opened:
        yield opened


@pytest.mark.parametrize("mpp", [None, 0.15, 0.5, 1.37, 10])
def test_each_pixel_of_a_region_is_where_its_microns_say(slide, mpp):
    pixels, step = slide.read_region(50, 30, 400, 200, mpp), mpp or MPP
    assert pixels.shape == (round(200 / step), round(400 / step), 3)
    y, x = (np.indices(pixels.shape[:2]) + 0.5) * step
    assert np.abs(pixels[..., :2] - np.stack([50 + x, 30 + y], -1) / 2).mean() < 1


def test_a_region_is_white_beyond_the_slide(slide):
    pixels = slide.read_region(-20, 0, 40, 10, 1)
    assert (pixels[:, :19] == 255).all() and (pixels[:, 21:] < 30).all()


@pytest.mark.parametrize(
    ("region", "words"),
    [
        ((1500, 0, 100, 100), "Give microns, not pixels"),
        ((0, 0, 0, 100), "Change its size"),
        ((0, 0, 1e6, 1e6), "Change its size"),
        ((0, 0, 100, 100, 0), "Change its size"),
        ((0, 0, 10, 10, 0.05), "too coarse"),
    ],
)
def test_an_impossible_region_is_refused(slide, region, words):
    with pytest.raises(coverslip.CoverslipError, match=words):
        slide.read_region(*region)


def test_a_slide_shows_its_size(slide):
    assert repr(slide) == "<Slide ramp.tiff: 0.505 × 0.379 mm at 0.2527 µm per pixel>"
