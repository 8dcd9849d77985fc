import pytest
from PIL import Image

from coverslip.slides.settings import Tiling
from coverslip.slides.slide import open_slide
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import plan_tiles
from support.slides import glass, scene, write_svs, write_tiff


def test_a_slide_without_a_pixel_size_is_refused_by_name_until_it_is_stated(tmp_path):
    path = write_tiff(tmp_path / "bare.tiff", scene())
    with pytest.raises(SlideError, match=r"bare\.tiff.*no pixel size.*--slide-mpp"):
        open_slide(path)
    plan = plan_tiles(open_slide(path, mpp=0.5), Tiling())
    assert (plan.slide_mpp, plan.size0) == (0.5, 256)
    assert "stated as 0.5" in plan.note


@pytest.mark.parametrize(("pixels", "unit"), [(20_000, "centimeter"), (50_800, "inch")])
def test_both_resolution_units_are_read(tmp_path, pixels, unit):
    path = write_tiff(
        tmp_path / "s.tiff", glass(300, 300), resolution=(pixels, pixels), resolutionunit=unit
    )
    assert open_slide(path).mpp == pytest.approx(0.5)


@pytest.mark.parametrize("mpp", [0.027, 0.05, 352.8])
def test_implausible_pixel_sizes_are_refused_unless_overridden(tmp_path, mpp):
    path = write_svs(tmp_path / "s.svs", glass(300, 300), mpp)
    with pytest.raises(SlideError, match=f"{mpp} µm"):
        open_slide(path)
    assert open_slide(path, fallback_mpp=0.27).mpp == 0.27


def test_a_cohort_wide_pixel_size_never_overrides_a_sound_header(tmp_path):
    path = write_svs(tmp_path / "s.svs", glass(300, 300), 0.25, 40)
    assert open_slide(path, fallback_mpp=0.5).mpp == 0.25
    assert open_slide(path, mpp=0.5).mpp == 0.5


def test_the_pixel_size_wins_over_the_objective_and_the_disagreement_is_reported(tmp_path):
    slide = open_slide(write_svs(tmp_path / "s.svs", glass(300, 300), 0.207, power=20))
    assert plan_tiles(slide, Tiling()).size0 == round(128 / 0.207)
    assert "20x objective disagrees" in slide.note
    assert "20x objective disagrees" in open_slide(tmp_path / "s.svs", fallback_mpp=0.5).note
    assert not open_slide(write_svs(tmp_path / "t.svs", glass(300, 300), 0.499)).note


def test_the_dpi_of_a_plain_image_is_not_a_pixel_size(tmp_path):
    Image.fromarray(scene()).save(tmp_path / "s.png", dpi=(50_800, 50_800))
    with pytest.raises(SlideError, match="no pixel size"):
        open_slide(tmp_path / "s.png")
    assert len(plan_tiles(open_slide(tmp_path / "s.png", mpp=1), Tiling()).coords) > 10


def test_a_coarse_scan_is_not_enlarged(tmp_path):
    with pytest.raises(SlideError, match="too coarse"):
        plan_tiles(open_slide(write_svs(tmp_path / "s.svs", glass(300, 300), 2.5)), Tiling())
