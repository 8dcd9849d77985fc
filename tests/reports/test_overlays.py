import numpy as np
import pytest

from coverslip.reports.overlays import heatmap, rasterise
from coverslip.slides.settings import Tiling
from coverslip.slides.tiling import plan_tiles
from support.slides import PINK, read, slide_of


@pytest.mark.parametrize("tile_um", [112, 256, 448])
@pytest.mark.parametrize("overlap", [0, 0.5])
def test_the_peak_and_the_top_tile_lie_on_the_marker(tile_um, overlap):
    image, marker = np.full((1500, 3300, 3), PINK, "u1"), np.array([2500, 600])
    image[590:610, 2490:2510] = (90, 20, 110)
    slide = slide_of(image, 1.0, bounds_x=300, bounds_y=100, bounds_width=3000, bounds_height=1400)
    plan = plan_tiles(slide, Tiling(mpp=2, tile_px=tile_um // 2, overlap=overlap))
    values = (read(slide, plan.coords, plan.size0, tile_um // 2)[..., 1] < 60).sum(axis=(1, 2))
    top = plan.coords[values.argmax()]
    assert (top <= marker).all() and (marker < top + plan.size0).all()
    drawn = rasterise(plan, values / values.max(), plan.thumbnail.shape)
    x, y = ((marker - (300, 100)) * drawn.shape[1] / 3000).astype(int)
    assert drawn[y, x] == np.nanmax(drawn) > 5 * np.nanmean(drawn) / 2
    assert plan.thumbnail[y, x, 1] < 100
    assert heatmap(plan.thumbnail, plan, "score", values / values.max())[y, x, 1] > 140
