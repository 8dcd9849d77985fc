"""Explaining one region of a slide."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from coverslip.contract.slide_input import SlideInput
from coverslip.core.errors import CoverslipError
from coverslip.core.output_folder import OutputFolder
from coverslip.features.store import start_job
from coverslip.inference.overlay_files import overlay_stem
from coverslip.inference.scorer import Scorer
from coverslip.reports.overlays import write_png
from coverslip.reports.sections import Figure
from coverslip.slides.discovery import find_slides
from coverslip.slides.source import Box
from coverslip.training.saved_model import SavedModel


@runtime_checkable
class RegionExplainer(Protocol):
    """A predictor that can explain pixel by pixel."""

    def explain_region(self, slide: SlideInput, region: Box) -> Figure:
        """Show what speaks for which class in a region of a slide."""


def explain_region(
    model: SavedModel,
    slide: Path | str,
    region: tuple[int, int, int, int],
    out: Path | str,
    slide_mpp: float | Mapping[str, float] | None = None,
) -> Path:
    """Draw what speaks for each class in a region, and return the picture's path.

    `region` is x, y, width and height in pixels, from the corner of the scanned area as in QuPath.
    """
    if not isinstance(predictor := model.predictor(), RegionExplainer):
        raise CoverslipError("This method explains whole slides: see the heatmaps of `predict`.")
    file, *others = find_slides(slide, slide_mpp)
    if others:
        raise CoverslipError(f"{slide} holds several slides. Name one.")
    folder = OutputFolder(Path(out))
    folder.prepare()
    scorer = Scorer(model, Path(out) / ".store")
    job = scorer.prepare(start_job(file))
    if job.status != "ok":
        raise CoverslipError(f"{file.id}: {job.message}")
    given, (x, y, width, height) = scorer.input(job), region
    bounds = given.plan.bounds
    if (
        min(x, y, width - 1, height - 1) < 0
        or x + width > bounds.width
        or y + height > bounds.height
    ):
        raise CoverslipError(
            f"The region must lie within the slide's {bounds.width} by {bounds.height} pixels."
        )
    figure = predictor.explain_region(given, Box(x + bounds.x, y + bounds.y, width, height))
    name = f"{overlay_stem(file.id)}.{x}_{y}.png"
    with folder.writing(f"explain {model.hash} {job.digest} {x} {y}") as scratch:
        write_png(scratch / name, np.asarray(figure.image))
    return folder.path / name
