"""Quality control of whole simulated slides, through the plan of their tiles."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coverslip.demo import artefacts
from coverslip.slides.quality.classes import Kind
from coverslip.slides.quality.summary import Quality
from coverslip.slides.quality.survey import survey
from coverslip.slides.reading import TileStream
from coverslip.slides.settings import Tiling
from coverslip.slides.tiling import TilePlan, plan_tiles
from coverslip.slides.tissue_outlines import write_outlines
from support.slides import glass, scene, slide_of


def plan_of(image, **settings):
    return plan_tiles(slide_of(image, 1.0), Tiling(mpp=1, tile_px=32, **settings))


@settings(max_examples=12)
@given(st.integers(0, 10_000), st.integers(0, 3))
def test_a_clean_slide_loses_nothing(seed, nests):
    assert plan_of(scene(seed, nests)).quality == Quality()


@pytest.mark.parametrize("name", ["pen", "fold", "blur", "bubble", "coverslip_edge"])
def test_an_artefact_is_named_and_its_tiles_are_left_out_unless_it_is_to_be_kept(name):
    clean = scene(1, 0)
    spoilt = getattr(artefacts, name)(clean, 1.0, np.random.default_rng(9))
    before, after, kind = plan_of(clean), plan_of(spoilt), Kind[name.upper()]
    changed = np.abs(spoilt.astype(int) - clean).max(axis=2) > 12
    assert np.mean([changed[y : y + 32, x : x + 32].mean() for x, y in after.coords]) < 0.02
    assert max(after.quality.lost, key=after.quality.lost.get) == kind.label
    gone = 1 - len(after.coords) / len(before.coords)
    assert after.quality.tissue_lost == pytest.approx(gone, abs=0.04)
    assert kind.label in after.quality.flags[0]
    assert kind not in plan_of(spoilt, keep=[name]).mask


def test_pen_beside_the_tissue_costs_none():
    image = np.hstack([clean := scene(), glass(len(clean), 400, 244)])
    cv2.line(image, (len(image[0]) - 150, 50), (len(image[0]) - 100, 500), (205, 30, 45), 70)
    plan = plan_of(image)
    assert Kind.PEN in plan.mask
    assert (plan.quality.flags, len(plan.coords)) == ([], len(plan_of(clean).coords))


def test_a_slide_that_is_all_out_of_focus_is_declined_and_its_plan_says_so(tmp_path):
    plan_of(blurred := cv2.GaussianBlur(scene(), (0, 0), 3)).save(tmp_path / "plan.npz")
    plan = TilePlan.load(tmp_path / "plan.npz")
    assert (plan.quality.declined, len(plan.coords)) == (True, 0)
    assert "(blur)" in plan.quality.why_declined
    assert not plan_of(blurred, max_lost=1).quality.declined


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_second_section_is_found_and_another_piece_is_not(mirrored):
    first = scene(3, 2)
    again = np.rot90(first[::-1] if mirrored else first)
    ((one, other),) = plan_of(artefacts.beside(first, again, 100)).quality.repeats
    assert sorted(np.mean(each, axis=0)[0] > first.shape[1] for each in (one, other)) == [0, 1]
    assert plan_of(artefacts.beside(first, scene(4, 2), 100)).quality == Quality()


def ihc(radius, positive):
    rng, image = np.random.default_rng(radius), glass(2 * radius + 80, 2 * radius + 80)
    cv2.circle(image, (radius + 40,) * 2, radius, (215, 212, 230), -1)
    for x, y in rng.uniform(-radius, radius, (radius**2 // 40, 2)):
        if np.hypot(x, y) < radius - 5:
            colour = (130, 80, 40) if rng.random() < positive else (90, 95, 165)
            cv2.circle(image, (int(x) + radius + 40, int(y) + radius + 40), 4, colour, -1)
    return image


def test_a_distant_positive_control_is_left_out_and_a_near_one_is_flagged():
    specimen, control = ihc(300, 0), ihc(150, 0.9)
    far = plan_of(image := artefacts.beside(specimen, control, 2200))
    assert far.coords[:, 0].max() < specimen.shape[1]
    assert far.quality.control_mm2 == pytest.approx(np.pi * 0.15**2, rel=0.1)
    assert far.quality.tissue_lost == 0
    assert far.is_left_out(np.array([[image.shape[1] - 190, 190], [340, 340]])).tolist() == [1, 0]
    near = plan_of(artefacts.beside(specimen, control, 100))
    assert near.coords[:, 0].max() > specimen.shape[1]
    assert near.quality.flags == ["a separate piece may be a control"]
    almost_touching = artefacts.beside(specimen[:, :-20], ihc(300, 0.9)[:, 20:500], 0)
    assert plan_of(almost_touching).quality.possible_controls
    assert plan_of(artefacts.beside(specimen, ihc(150, 0), 100)).quality == Quality()


def test_the_tiles_of_a_yellowed_slide_are_those_of_the_clear_one():
    def tiles(image):
        plan, tiling = plan_of(image), Tiling(mpp=1, tile_px=32)
        return np.array(list(TileStream(slide_of(image, 1.0), plan, tiling, 32)), int), plan.note

    clear = scene()
    (wanted, no_note), (found, note) = map(
        tiles, (clear, (clear * [0.97, 0.93, 0.82]).astype("u1"))
    )
    assert np.abs(found - wanted).max() <= 3
    assert ("yellowed" in no_note, "yellowed" in note) == (False, True)


def test_a_piece_that_ink_hides_altogether_counts_as_lost():
    first, second = scene(3, 0), scene(4, 2)
    image = artefacts.beside(first, second, 100)
    inked = image[:, first.shape[1] + 100 :]
    inked[:] = inked * [0.3, 0.8, 0.5]
    assert plan_of(image, max_lost=1).quality.lost["pen"] == pytest.approx(0.5, abs=0.15)


def test_a_cameras_noise_does_not_hide_blur():
    noise = np.random.default_rng(0).normal(0, 4, (*scene().shape[:2], 1))
    sharp, soft = (
        plan_of((each + noise).clip(0, 255).astype("u1"))
        for each in (scene(), cv2.GaussianBlur(scene(), (0, 0), 4))
    )
    assert (sharp.quality, soft.quality.declined) == (Quality(), True)


def test_outlines_that_nobody_edited_change_nothing_and_a_new_class_is_obeyed(tmp_path):
    image, tiling = (
        artefacts.bubble(scene(1, 0), 1.0, np.random.default_rng(9)),
        Tiling(mpp=1, tile_px=32),
    )
    slide, path = slide_of(image, 1.0), tmp_path / "a.geojson"
    found = survey(slide, tiling)
    write_outlines(slide, found.mask, found.downsample, path)
    automatic, unedited = plan_tiles(slide, tiling), plan_tiles(slide, tiling, outlines=path)
    assert unedited.quality == automatic.quality != Quality()
    assert np.array_equal(unedited.coords, automatic.coords)
    path.write_text(path.read_text().replace('"bubble"', '"tissue"'))
    edited = plan_tiles(slide, tiling, outlines=path)
    assert "bubble" not in edited.quality.lost
    assert len(edited.coords) > len(automatic.coords)
