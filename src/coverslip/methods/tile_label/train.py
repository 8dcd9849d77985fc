"""Fine-tuning a tile classifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.core.errors import CoverslipError, format_list
from coverslip.methods.shared.augment import augment_tile, class_balanced_weights, cropped
from coverslip.methods.shared.holdout import train_val_split
from coverslip.methods.shared.referral import calibration_part
from coverslip.methods.tile_label.settings import TileTraining
from coverslip.nets.backbones import TileNetwork
from coverslip.nets.training import Batch, Objective, in_batches, seeded, train
from coverslip.stats.calibration import calibrated
from coverslip.tasks.classification.columns import class_indices

_MOST_VALIDATED = 4000


@dataclass(frozen=True)
class Examples:
    """Labelled tiles. `tile` gives one's pixels, of which a square of `side_px` is used."""

    classes: Sequence[str]
    labels: np.ndarray
    patients: np.ndarray
    tile: Callable[[int], np.ndarray]
    side_px: int


def labelled_tiles(data: Dataset, crop_px: int | None) -> Examples:
    """Gather a tile-label study's tiles and labels."""
    tiles = data.tiles()
    side = len(tiles[0])
    if (crop_px or side) > side:
        raise CoverslipError(
            f"model.crop_px is {crop_px}, and the tiles are {side} wide. Lower it."
        )
    labels = class_indices(data.units["label"], data.outcome.classes)
    patients = data.units["patient"].to_numpy()
    return Examples(data.outcome.classes, labels, patients, tiles.__getitem__, crop_px or side)


def fit_classifier(examples: Examples, settings: TileTraining, context: FitContext) -> Part:
    """Train on four fifths of the patients; the rest serve early stopping and calibration."""
    labels, side = torch.from_numpy(examples.labels), examples.side_px
    if absent := [name for k, name in enumerate(examples.classes) if k not in examples.labels]:
        raise CoverslipError(
            f"No training tile of {side} pixels is of the class {format_list(absent)}. Annotate"
            f" more or larger regions, or use smaller tiles."
        )
    most = min(_MOST_VALIDATED, (settings.epoch_tiles or 2 * _MOST_VALIDATED) // 2)
    training, validation = train_val_split(examples.patients, examples.labels, context.seed, most)
    sample_weights = (
        class_balanced_weights(examples.labels[training]) if settings.balanced else None
    )
    strata = examples.labels[validation] if settings.balanced else np.zeros(len(validation), int)
    weights = torch.from_numpy(class_balanced_weights(strata))

    def batch(indices: np.ndarray, rng: np.random.Generator) -> Batch:
        rows = training[indices]
        tiles = [
            augment_tile(cropped(examples.tile(row), side, rng), rng, settings.stain_jitter)
            for row in rows
        ]
        return torch.from_numpy(np.stack(tiles)), labels[rows]

    def held_out_logits() -> Tensor:
        tiles = (cropped(examples.tile(row), side) for row in validation)
        return in_batches(lambda pixels: network(pixels)[0], tiles, settings.batch_size)

    def validate() -> float:
        each = cross_entropy(held_out_logits(), labels[validation], reduction="none")
        return float((each * weights).sum())

    with seeded(context.seed):
        shape = {"tile_px": side, "classes": len(examples.classes), "stride": settings.stride}
        network = TileNetwork(settings.backbone, settings.pretrained, shape)
        objective = Objective(
            len(training),
            batch,
            lambda tiles, targets: cross_entropy(network(tiles)[0], targets),
            validate,
            sample_weights,
        )
        train(network, objective, settings, context.seed, context.on_epoch)
    logits, targets = held_out_logits().numpy(), examples.labels[validation]
    part = calibration_part(network, network.info, logits, targets)
    right = calibrated(logits, np.array(part.info["scaling"])).argmax(axis=1) == targets
    recalls = [right[targets == k].mean() if k in targets else None for k in range(logits.shape[1])]
    return Part(part.arrays, {**part.info, "recalls": recalls})
