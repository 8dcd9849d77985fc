"""Heatmaps as exhibits, for any method that scores the tiles of bags."""

from pathlib import Path

from coverslip.features.bags import read_grid
from coverslip.methods.contract import Exhibit, Predictor
from coverslip.methods.dataset import Dataset, SlideInput
from coverslip.reports.overlays import heatmap, side_by_side
from coverslip.slides.tiling import TilePlan

_SLIDES_PER_PATIENT = 2


def heatmap_exhibits(predictor: Predictor, data: Dataset) -> list[Exhibit]:
    """For each patient's first slides, the slide beside a heatmap of each tile value."""
    exhibits = []
    for _, slides in data.slides.groupby("patient"):
        score = predictor.score([SlideInput(Path(bag)) for bag in slides["bag"]])
        shown = zip(slides.head(_SLIDES_PER_PATIENT).itertuples(), score.tiles, strict=False)
        for slide, values in shown:
            grid = read_grid(Path(slide.bag))
            picture = TilePlan.load(Path(slide.plan)).thumbnail if slide.plan else None
            panels = [heatmap(picture, grid, name, value) for name, value in values.items()]
            plain = [] if picture is None else [picture]
            exhibits.append(Exhibit(side_by_side(plain + panels), f"Slide {slide.slide}"))
    return exhibits
