"""What moved a patient's risk: Integrated Gradients over the inputs, and the top tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from captum.attr import IntegratedGradients

from coverslip.contract.dataset import Dataset
from coverslip.contract.slide_input import SlideInput
from coverslip.core.errors import CoverslipError
from coverslip.evaluation.report_sections import by_slide, heatmap_figures
from coverslip.features.bags import read_grid
from coverslip.methods.multimodal_survival import OMICS, SLIDES
from coverslip.methods.multimodal_survival.predictor import POOLED, Inputs, RiskPredictor
from coverslip.reports import plots
from coverslip.reports.overlays import side_by_side
from coverslip.reports.sections import Figure

_STEPS = 50
_TILES_SHOWN, _SHOWN_PX = 6, 150


@dataclass(frozen=True)
class Attribution:
    """Each input's attributions, shaped like it; how far each risk is from the average
    patient's; and how much of that the attributions miss."""

    of: Inputs
    change: np.ndarray
    gap: np.ndarray

    def by_modality(self) -> dict[str, np.ndarray]:
        """Each modality's net contribution to each risk."""
        net = {name: x.reshape(len(x), -1).sum(axis=1) for name, x in self.of.items()}
        pooled = net.pop(POOLED, 0)
        return {name: value + (pooled if name == SLIDES else 0) for name, value in net.items()}


def attribute(predictor: RiskPredictor, inputs: Inputs) -> Attribution:
    """From the average training patient, who is 0 in every scaled input."""
    usual = {name: np.zeros_like(x) for name, x in inputs.items()}
    if predictor.networks and POOLED in usual:
        usual[POOLED] += predictor.networks.usual
    # An input that no candidate reads still has a gradient, of 0.
    method = IntegratedGradients(
        lambda *xs: (
            predictor.risk(dict(zip(inputs, xs, strict=True))) + sum(0 * x.sum() for x in xs)
        )
    )
    given, start = (tuple(map(torch.from_numpy, side.values())) for side in (inputs, usual))
    steps = _STEPS if predictor.networks else 2  # Cox models alone are linear
    found = method.attribute(
        given, start, n_steps=steps, internal_batch_size=max(1024, len(given[0]))
    )
    of = {name: x.detach().float().numpy() for name, x in zip(inputs, found, strict=True)}
    change = predictor.scores(inputs) - predictor.scores(usual)
    return Attribution(
        of, change, change - sum(x.reshape(len(x), -1).sum(axis=1) for x in of.values())
    )


def importance(values: dict[str, np.ndarray]) -> np.ndarray:
    """Attention or, with no network, how far a tile's risk lies from the slide's usual."""
    if "attention" in values:
        return values["attention"]
    return np.abs(values["tile_risk"] - np.median(values["tile_risk"]))


def top_tiles(
    predictor: RiskPredictor, data: Dataset, share: float, fewest: int = 1
) -> Iterator[tuple[SlideInput, np.ndarray, int]]:
    """For each of one patient's slides, the corners and the side of its tiles among the
    top ones."""
    weight = importance(predictor.of_bag(data.bag(data.units["patient"].iloc[0]))[1])
    rank = np.argsort(np.argsort(-weight, kind="stable"))
    slides, count = data.slide_inputs(), max(fewest, math.ceil(share * len(weight)))
    grids = [read_grid(slide.bag, slide.job.file) for slide in slides if slide.bag]
    for slide, grid, own in zip(
        slides, grids, by_slide({"": rank}, [g.coords for g in grids]), strict=True
    ):
        yield slide, grid.coords[own.tiles[""] < count], grid.size0


def patient_figures(predictor: RiskPredictor, data: Dataset) -> list[Figure]:
    """Whatever can be shown of one patient."""
    figures, modalities = [], predictor.scaler.modalities
    try:
        if SLIDES in modalities:
            figures += heatmap_figures(predictor, data)
            found = top_tiles(predictor, data, 0, _TILES_SHOWN)
            tiles = [t for slide, at, size0 in found for t in slide.cut(at, size0, _SHOWN_PX)[1]]
            figures.append(Figure(side_by_side(tiles), "The top tiles"))
    except CoverslipError:
        if not figures and OMICS not in modalities:
            raise
    if OMICS in modalities:
        inputs = predictor.of_cohort(data)
        (moved,), (value,) = attribute(predictor, inputs).of[OMICS], inputs[OMICS]
        top = np.argsort(-np.abs(moved))[:10]
        names = [predictor.scaler.genes[k] for k in top]
        figure = plots.bars("Omics", "Change in risk", names, moved[top], value[top] / 4 + 0.5)
        figures.append(Figure(figure, "Red is a high value, and blue a low one"))
    return figures
