"""What moved a patient's risk: Integrated Gradients over the inputs, and the top tiles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from coverslip.contract.overlay import is_flat
from coverslip.methods.multimodal_survival.inputs import SLIDE_VIEWS, Inputs
from coverslip.methods.multimodal_survival.settings import SLIDES
from coverslip.reports import plots
from coverslip.reports.sections import Figure

_STEPS = 50


@dataclass(frozen=True)
class Attribution:
    """Attributions `of` each input, each risk's `change` from the average, and the `gap` left."""

    of: Inputs
    change: np.ndarray
    gap: np.ndarray

    def by_modality(self) -> dict[str, np.ndarray]:
        """Sum each modality's net contribution to each risk."""
        net = {name: x.reshape(len(x), -1).sum(axis=1) for name, x in self.of.items()}
        views = sum(net.pop(name, 0) for name in SLIDE_VIEWS)
        return {name: value + (views if name == SLIDES else 0) for name, value in net.items()}


def integrated_gradients(
    risk: Callable[[Mapping[str, Tensor]], Tensor], inputs: Inputs, start: Inputs, linear: bool
) -> Attribution:
    """Attribute the change in a differentiable `risk` from `start` to `inputs`."""
    from captum.attr import IntegratedGradients

    def of_tuple(*xs: Tensor) -> Tensor:
        # An input that no candidate reads still has a gradient, of 0.
        return risk(dict(zip(inputs, xs, strict=True))) + sum(0 * x.sum() for x in xs)

    given, baseline = (tuple(map(torch.from_numpy, side.values())) for side in (inputs, start))
    method, steps, batch = IntegratedGradients(of_tuple), 2 if linear else _STEPS, len(given[0])
    found = method.attribute(given, baseline, n_steps=steps, internal_batch_size=max(1024, batch))
    of = {name: x.detach().float().numpy() for name, x in zip(inputs, found, strict=True)}
    change = (of_tuple(*given).double() - of_tuple(*baseline).double()).numpy()
    return Attribution(of, change, change - sum(x.reshape(len(x), -1).sum(1) for x in of.values()))


def importance(values: dict[str, np.ndarray]) -> np.ndarray:
    """Give each tile's attention or, if it is absent or flat, how far its risk is from usual."""
    if "attention" in values and not ("tile_risk" in values and is_flat(values["attention"])):
        return values["attention"]
    return np.abs(values["tile_risk"] - np.median(values["tile_risk"]))


def omics_figure(genes: Sequence[str], moved: np.ndarray, values: np.ndarray) -> Figure:
    """Show the ten omics features that moved one patient's risk most."""
    top = np.argsort(-np.abs(moved))[:10]
    bars = plots.bars(
        "Omics", "Change in risk", [genes[k] for k in top], moved[top], values[top] / 4 + 0.5
    )
    return Figure(bars, "Red is a high value, and blue a low one")
