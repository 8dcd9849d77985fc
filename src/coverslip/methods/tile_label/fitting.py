"""Fine-tuning a tile classifier."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from coverslip.cohort.settings import ClassOutcome
from coverslip.cohort.splits import deal
from coverslip.methods.classification import class_indices
from coverslip.methods.contract import FitContext, Part
from coverslip.methods.dataset import Dataset
from coverslip.methods.tile_label import TileLabelSettings
from coverslip.nets.pixels import Normalise
from coverslip.nets.pretrained import fetching, timm_network
from coverslip.nets.training import Batch, Objective, on_device, seeded, to_arrays, train
from coverslip.stats.calibration import fit_scaling

_VALIDATION_FOLDS = 5  # one of which validates


class TileNetwork(nn.Module):
    """From uint8 tiles to logits, and the features that they were computed from."""

    def __init__(self, backbone: Any, info: Mapping[str, Any]) -> None:
        super().__init__()
        self.normalise = Normalise(info["mean"], info["std"])
        self.backbone = backbone.to(memory_format=torch.channels_last)
        with torch.no_grad():
            blank = torch.zeros(1, 3, info["tile_px"], info["tile_px"])
            self.head = nn.Linear(backbone.eval()(blank).shape[1], info["classes"])

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(self.normalise(pixels))
        return self.head(features), features


def backbone(source: str, pretrained: bool, tile_px: int) -> Any:
    """A timm network without its head, sized for the tiles if it has a fixed input."""
    with fetching(source):
        network = timm_network(source, pretrained, num_classes=0)
        if network.pretrained_cfg.get("fixed_input_size"):
            return timm_network(source, pretrained, num_classes=0, img_size=tile_px)
    return network


def _turned(tiles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each tile in one of its eight orientations, since tissue has no up."""
    turns = rng.integers(8, size=len(tiles))
    return np.stack(
        [np.rot90(t[::-1] if k > 3 else t, k) for t, k in zip(tiles, turns, strict=True)]
    )


def fit_classifier(data: Dataset, settings: TileLabelSettings, context: FitContext) -> Part:
    """Train on four fifths of the patients; stop and calibrate on the others."""
    assert isinstance(data.outcome, ClassOutcome)
    units, pixels = data.units, data.pixels()
    patches = units["patch"].to_numpy()
    labels = torch.from_numpy(class_indices(units["label"], data.outcome.classes))
    validates = deal(units["patient"], units["label"], _VALIDATION_FOLDS, context.seed) == 0
    learning, validation = np.flatnonzero(~validates), np.flatnonzero(validates)

    def batch(indices: np.ndarray, rng: np.random.Generator) -> Batch:
        rows = learning[indices]
        return torch.from_numpy(_turned(pixels[patches[rows]], rng)), labels[rows]

    def held_out_logits() -> Tensor:
        chunks = np.array_split(patches[validation], -(-len(validation) // settings.batch_size))
        return torch.cat([network(*on_device([torch.tensor(pixels[c])]))[0].cpu() for c in chunks])

    with seeded(context.seed):
        trunk = backbone(settings.backbone, settings.pretrained, pixels.shape[1])
        info = {key: trunk.pretrained_cfg[key] for key in ("architecture", "mean", "std")}
        info |= {"tile_px": pixels.shape[1], "classes": len(data.outcome.classes)}
        network = TileNetwork(trunk, info)
        objective = Objective(
            len(learning),
            batch,
            lambda tiles, truth: cross_entropy(network(tiles)[0], truth),
            lambda: cross_entropy(held_out_logits(), labels[validation]).item(),
        )
        train(network, objective, settings, context.seed, context.on_epoch)
    with torch.no_grad():
        scaling = fit_scaling(held_out_logits().numpy(), labels[validation].numpy())
    return Part(to_arrays(network), info | {"scaling": scaling.tolist()})
