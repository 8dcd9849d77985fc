"""What a report shows beyond its figures: a method's own analyses, and a few patients."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from string import Template

import numpy as np
import pandas as pd

from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Overlay, Predictor
from coverslip.contract.slide_input import SlideInput
from coverslip.core.errors import CoverslipError
from coverslip.evaluation.summary import reported
from coverslip.features.bags import read_grid
from coverslip.reports.overlays import heatmap, side_by_side
from coverslip.reports.sections import Figure, Section
from coverslip.slides.source import Grid
from coverslip.training.saved_model import Model

_SLIDES_PER_PATIENT = 2


def grid_of(slide: SlideInput, overlay: Overlay) -> Grid:
    """The tiles that an overlay's values belong to."""
    return overlay.grid or (read_grid(slide.bag, slide.job.file) if slide.bag else slide.plan)


def by_slide(values: Mapping[str, np.ndarray], bags: Sequence[Sized]) -> list[Overlay]:
    """Values of the tiles of some bags, laid end to end, as an overlay for each bag."""
    ends = np.cumsum([len(bag) for bag in bags])
    return [
        Overlay({name: value[end - len(bag) : end] for name, value in values.items()})
        for bag, end in zip(bags, ends, strict=True)
    ]


def pictures_of(slide: SlideInput, overlay: Overlay) -> dict[str, np.ndarray]:
    """A heatmap of each tile value, and the overlay's own pictures."""
    picture, grid = slide.plan.thumbnail if slide.job.plan else None, grid_of(slide, overlay)
    drawn = {name: heatmap(picture, grid, name, value) for name, value in overlay.tiles.items()}
    return drawn | dict(overlay.pictures)


def slide_figure(slide: SlideInput, overlay: Overlay) -> Figure:
    """The slide beside its overlay's pictures."""
    plain = [slide.plan.thumbnail] if slide.job.plan else []
    return Figure(
        side_by_side([*plain, *pictures_of(slide, overlay).values()]), f"Slide {slide.id}"
    )


def heatmap_figures(predictor: Predictor, data: Dataset) -> list[Figure]:
    """An exhibit of each of one patient's first slides."""
    slides = data.slide_inputs()
    shown = zip(slides[:_SLIDES_PER_PATIENT], predictor.score(slides).overlays, strict=False)
    return [slide_figure(slide, overlay) for slide, overlay in shown]


def _examples(model: Model, data: Dataset, table: pd.DataFrame) -> Iterator[Figure]:
    for patient in model.task.example_patients(table):
        row = table[table["patient"] == patient].iloc[0]
        for figure in model.predictor(row["fold"]).explain(data.of([patient]).blind()):
            yield Figure(figure.image, f"{figure.caption}. {model.task.describe(row)}")


def report_sections(model: Model, data: Dataset, table: pd.DataFrame) -> Iterator[Section]:
    """From the table of `Model.held_out`.

    Each patient is explained by a fit that never saw them.
    """
    yield from model.task.sections(reported(model, table))
    yield from model.method.analyse(model, data, table)
    title, classes = "What the model looked at", getattr(model.outcome, "classes", [""])
    text = Template(model.method.explanation).safe_substitute(first=classes[0], last=classes[-1])
    try:
        figures = list(_examples(model, data, reported(model, table)))
        yield Section(title, text, figures=figures)
    except CoverslipError as error:
        yield Section(title, f"There are no pictures to show. {error}")
