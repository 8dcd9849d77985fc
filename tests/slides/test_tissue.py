import cv2
import numpy as np
import pytest

from coverslip.slides.settings import Tiling
from coverslip.slides.slide import open_slide
from coverslip.slides.tiling import plan_tiles
from coverslip.slides.tissue import find_tissue
from support.slides import PINK, glass, slide_of


def noisy(image):
    return (image + np.random.default_rng(0).normal(0, 1, image.shape)).clip(0, 255).astype("u1")


@pytest.mark.parametrize("background", [245, 255])
def test_pale_ihc_is_kept_beside_strong_dab(background):
    image = glass(400, 600, background)
    image[50:350, 50:300], image[50:350, 300:550] = (120, 70, 40), (222, 222, 232)
    tissue = find_tissue(noisy(image), 8).tissue
    assert tissue[50:350, 50:300].mean() >= 0.95
    assert tissue[50:350, 300:550].mean() >= 0.95
    assert not tissue[:45].any()


@pytest.mark.parametrize(
    "pen",
    [(30, 140, 70), (60, 160, 150), (30, 60, 180), (70, 130, 210), (20, 30, 100), (25, 25, 28)],
)
@pytest.mark.parametrize("stain", [(130, 80, 45), (70, 40, 20), (80, 70, 150), (130, 145, 190)])
def test_pen_is_dropped_and_reported_and_stain_is_kept(pen, stain):
    image, stroke = glass(300, 400), np.zeros((300, 400), "u1")
    image[40:260, 40:250] = stain
    cv2.line(stroke, (150, 20), (380, 280), 1, 24)
    image[stroke > 0] = pen
    masks = find_tissue(noisy(cv2.GaussianBlur(image, (0, 0), 0.7)), 8)
    assert masks.tissue[stroke > 0].mean() < 0.05
    assert masks.tissue[40:260, 40:250][stroke[40:260, 40:250] == 0].mean() > 0.95
    assert masks.ink.sum() == pytest.approx(stroke.sum(), rel=0.1)


def test_tinted_glass_and_shadows_are_not_tissue():
    image = np.full((300, 400, 3), (235, 228, 216), float)
    image[:, 250:] *= np.linspace(1, 0.7, 150)[:, None]
    image[100:200, 50:150] = PINK
    assert find_tissue(noisy(image), 8).tissue.sum() == pytest.approx(100 * 100, rel=0.05)


def test_a_hole_is_not_tiled_or_counted():
    image = glass(1200, 1200)
    cv2.circle(image, (600, 600), 500, PINK, -1)
    cv2.circle(image, (600, 600), 250, (245, 245, 245), -1)
    plan = plan_tiles(slide_of(image, 2.0), Tiling(mpp=1, tile_px=128))
    corners = plan.coords[:, None] + plan.size0 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert (np.linalg.norm(corners - 600, axis=2).max(axis=1) > 250).all()
    assert plan.tissue_mm2 == pytest.approx(np.pi * (1 - 0.25), rel=0.05)


def test_sparse_pale_ihc_on_a_real_slide(real_data):
    plan = plan_tiles(open_slide(real_data / "slides" / "1065626.svs"), Tiling())
    centres = (plan.coords + plan.size0 / 2) / plan.bounds[2:]
    assert 0.15 < plan.tissue_mm2 < 0.4
    assert (np.abs(centres - (0.65, 0.7)).max(axis=1) < 0.08).sum() >= 6  # the palest fragments
