import numpy as np
import pytest

from coverslip.core.hashing import digest
from coverslip.slides.settings import TILING_VERSION, Tiling
from coverslip.slides.slide import open_slide
from coverslip.slides.tiling import TilePlan, plan_tiles
from support import slides as made


@pytest.mark.parametrize("mpp", [0.2275, 0.265, 0.345])
def test_a_tile_spans_the_same_microns_on_every_scanner(mpp):
    image = np.full((1200, 6000, 3), made.PINK, np.uint8)
    plan = plan_tiles(made.slide_of(image, mpp), Tiling())
    assert plan.size0 * mpp == pytest.approx(128, abs=mpp)
    steps = plan.coords * mpp / 128
    assert np.abs(steps - steps.round()).max() * 128 <= mpp


def test_one_scene_at_two_magnifications_gives_one_grid_and_near_equal_pixels(tmp_path):
    from coverslip.demo.pyramid import write_pyramid

    fine = made.scene(mpp=0.25)[:2560, :2560]
    coarse = fine.reshape(1280, 2, 1280, 2, 3).mean(axis=(1, 3)).round().astype("u1")
    results = []
    for image, mpp, pyramid in ((fine, 0.25, (1, 4, 16)), (coarse, 0.5, (1, 2, 4))):
        write_pyramid(tmp_path / f"{mpp}.tiff", image, mpp, pyramid)
        slide = open_slide(tmp_path / f"{mpp}.tiff")
        plan = plan_tiles(slide, Tiling())
        results.append(
            (plan.coords * mpp, made.read(slide, plan.coords, plan.size0, 256).astype(int))
        )
    (first_um, first), (second_um, second) = results
    assert len(first_um) > 10
    assert np.array_equal(first_um, second_um)
    assert np.abs(first - second).mean() < 5


def test_a_plan_survives_saving(tmp_path):
    plan = plan_tiles(made.slide_of(made.scene(), 1.0), Tiling(overlap=0.5))
    plan.save(tmp_path / "p.npz")
    loaded = TilePlan.load(tmp_path / "p.npz")
    assert np.array_equal(loaded.coords, plan.coords)
    assert np.array_equal(loaded.mask, plan.mask)
    assert (loaded.size0, loaded.bounds, loaded.tissue_mm2) == (128, plan.bounds, plan.tissue_mm2)


def test_the_tiling_version_is_raised_when_tiles_change():
    """Stores and models trust this number. If this fails, raise it and record the new values."""
    y, x = np.mgrid[:1500, :2100]
    image = made.glass(1500, 2100)
    image[(x - 900) ** 2 + 2 * (y - 700) ** 2 < 750**2] = made.PINK
    image[..., 1] -= ((x * 7 + y * 3) % 11).astype("u1") * (image[..., 1] < 200)
    image[200:500, 1500:2000] = (222, 222, 232)
    slide = made.slide_of(image, 0.46)
    plan = plan_tiles(slide, Tiling())
    brightness = made.read(slide, plan.coords, plan.size0, 224).mean()
    assert (TILING_VERSION, digest(plan.coords.tolist())[:8]) == (2, "13bd88af")
    assert brightness == pytest.approx(193.67, abs=0.05)
