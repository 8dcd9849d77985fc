import cv2
import numpy as np
import pytest

from coverslip.slides.quality.classes import Kind
from coverslip.slides.quality.overview import Overview
from coverslip.slides.quality.tissue import find_tissue
from coverslip.slides.settings import Tiling
from coverslip.slides.slide import open_slide
from coverslip.slides.tiling import plan_tiles
from support.slides import PINK, glass, slide_of
from support.studies import lymph_nodes


def mask_of(image, grain=1, keep=()):
    noise = np.random.default_rng(0).normal(0, grain, image.shape)
    return find_tissue(Overview((image + noise).clip(0, 255).astype("u1"), 8), keep)


@pytest.mark.parametrize("background", [245, 255])
def test_pale_ihc_is_kept_beside_strong_dab(background):
    image = glass(400, 600, background)
    image[50:350, 50:300], image[50:350, 300:550] = (120, 70, 40), (222, 222, 232)
    tissue = mask_of(image) == Kind.TISSUE
    assert tissue[50:350, 50:300].mean() >= 0.95
    assert tissue[50:350, 300:550].mean() >= 0.95
    assert not tissue[:45].any()


PENS = [(30, 140, 70), (60, 160, 150), (30, 60, 180), (70, 130, 210), (20, 30, 100), (25, 25, 28)]
PENS += [(205, 30, 45), (240, 130, 20), (240, 220, 30)]


@pytest.mark.parametrize("pen", PENS)
@pytest.mark.parametrize("stain", [(130, 80, 45), (70, 40, 20), (80, 70, 150), (130, 145, 190)])
def test_pen_is_dropped_and_stain_is_kept(pen, stain):
    image, stroke = glass(300, 400), np.zeros((300, 400), "u1")
    image[40:260, 40:250] = stain
    image[40:260, 40:250] += np.random.default_rng(0).integers(0, 24, (220, 210, 1), "u1")
    cv2.line(stroke, (150, 20), (380, 280), 1, 24)
    image[stroke > 0] = pen
    mask = mask_of(cv2.GaussianBlur(image, (0, 0), 0.5))
    assert (mask[stroke > 0] == Kind.PEN).mean() > 0.95
    assert (mask[40:260, 40:250][stroke[40:260, 40:250] == 0] == Kind.TISSUE).mean() > 0.95


def test_what_is_to_be_kept_is_tissue():
    image = cv2.line(glass(200, 200), (20, 20), (180, 150), (30, 140, 70), 20)
    assert mask_of(image)[85, 100] == Kind.PEN
    assert mask_of(image, keep=[Kind.PEN])[85, 100] == Kind.TISSUE


@pytest.mark.parametrize("stain", [(35, 28, 22), (185, 60, 75), (95, 50, 130)])
@pytest.mark.parametrize("axes", [(150, 100), (280, 35)])
def test_black_dab_blood_and_dense_cores_are_not_pen(stain, axes):
    inside = cv2.ellipse(np.zeros((260, 600), "u1"), (300, 130), axes, 0, 0, 360, 1, -1) > 0
    image = np.where(inside[..., None], stain, glass(260, 600))
    image += inside[..., None] * np.random.default_rng(0).integers(-12, 13, (260, 600, 1))
    assert (mask_of(image)[inside] == Kind.TISSUE).mean() > 0.97


@pytest.mark.parametrize("filled", [False, True])
@pytest.mark.parametrize("yellow", [np.s_[:], np.s_[:120]])
def test_yellowed_glass_is_not_tissue(yellow, filled):
    image = glass(300, 400)
    image[yellow] = (236, 226, 199)
    image[100:200, 50:150], image[:, 350:] = PINK, 255 if filled else image[:, 350:]
    assert (mask_of(image) != Kind.GLASS).sum() == pytest.approx(100 * 100, rel=0.06)


def test_tinted_glass_and_shadows_are_not_tissue():
    image = np.full((300, 400, 3), (235, 228, 216), float)
    image[:, 250:] *= np.linspace(1, 0.7, 150)[:, None]
    image[100:200, 50:150] = PINK
    assert (mask_of(image) == Kind.TISSUE).sum() == pytest.approx(100 * 100, rel=0.05)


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


def rgb(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


@pytest.mark.parametrize("name", ["pen-red", "pen-green", "pen-black", "coverslip-edge-he"])
def test_real_pen_and_a_real_coverslip_edge_are_dropped(real_data, name):
    path = real_data / "artefacts/histoqc" / name
    mask, marked = find_tissue(Overview(rgb(f"{path}.jpg"), 8)), rgb(f"{path}.mask.png")[..., 0] > 0
    assert (mask[marked] == Kind.TISSUE).mean() <= 0.05


def test_real_fold_tiles_are_told_from_clean_ones(real_data):
    for path in (real_data / "artefacts/folds").glob("*.jpg"):
        small = cv2.resize(rgb(path), None, fx=1 / 16, fy=1 / 16, interpolation=cv2.INTER_AREA)
        folded = (find_tissue(Overview(small, 8)) == Kind.FOLD).any()
        assert folded == path.name.startswith("fold"), path.name


def test_real_nuclear_ihc_is_tissue_between_its_dark_nuclei(real_data):
    small = [
        cv2.resize(rgb(path), None, fx=1 / 32, fy=1 / 32, interpolation=cv2.INTER_AREA)
        for path in (real_data / "ki67-bcdata").glob("*.jpg")
    ]
    assert np.mean([find_tissue(Overview(each, 8)) == Kind.TISSUE for each in small]) > 0.8


def test_a_row_of_dense_nodes_is_no_fold():
    for seed in range(2, 36, 4):
        image = cv2.GaussianBlur(lymph_nodes(seed, [160, 280, 200])[0], (0, 0), 0.6)
        assert mask_of(image).max() == Kind.TISSUE
