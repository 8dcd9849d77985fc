"""Training the ensemble.

The training patients are split into one inner fold for each member. A member learns from the other
folds and is validated on its own, so every patient helps to stop training and to calibrate.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from coverslip.cohort.splits import assign_folds
from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.methods.shared.referral import calibration_part
from coverslip.methods.slide_label.settings import SlideLabelSettings
from coverslip.nets.pooling import BagEnsemble, pack
from coverslip.nets.training import Batch, Objective, on_device, seeded, train
from coverslip.stats.logistic import linear_start
from coverslip.tasks.classification.columns import class_indices

_PACK_TILES = 8192


def _packs(data: Dataset) -> Iterator[list[np.ndarray]]:
    """Yield every bag, whole, in groups of bounded size."""
    group: list[np.ndarray] = []
    for patient in data.units["patient"]:
        if sum(map(len, group)) >= _PACK_TILES:
            yield group
            group = []
        group.append(data.bag(patient))
    yield group


def _moments(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Compute each bag's mean, and each feature's spread over tiles, weighting patients equally."""
    means, variances = [], []
    for patient in data.units["patient"]:
        bag = data.bag(patient).astype(np.float32, copy=False)
        means.append(bag.mean(axis=0, dtype=float))
        variances.append(bag.var(axis=0, dtype=float))
    spread = np.sqrt(np.mean(variances, axis=0) + np.var(means, axis=0))
    return np.array(means), spread + 0.01 * spread.mean() + 1e-8


def fit_ensemble(data: Dataset, settings: SlideLabelSettings, context: FitContext) -> Part:
    """Fit the ensemble and its calibration."""
    patients, classes = data.units["patient"].tolist(), data.outcome.classes
    labels = torch.from_numpy(class_indices(data.units["label"], classes))
    inner_fold = assign_folds(
        data.units["patient"], data.units["label"], settings.members, context.seed
    )
    train_mask = torch.from_numpy(inner_fold[:, None] != np.arange(settings.members)).float()
    means, scale = _moments(data)
    mean = means.mean(axis=0)
    start = linear_start((means - mean) / scale, labels.numpy(), inner_fold, settings.penalty)
    (penalties,) = on_device([torch.tensor(start.penalties).float()])
    penalties /= len(patients) * settings.members

    def batch(indices: np.ndarray, rng: np.random.Generator) -> Batch:
        drawn = [data.sample(patients[index], settings.max_tiles, rng) for index in indices]
        return *pack(drawn), labels[indices], train_mask[indices]

    def loss(features: Tensor, bag: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        logits = network(features, bag, len(targets)).transpose(1, 2)
        each = cross_entropy(logits, targets[:, None].expand_as(mask), reduction="none")
        ridge = (network.linear.weight.square() * penalties).sum()
        ridge = ridge + network.head.square().sum() * penalties.mean()
        return (each * mask).sum() / mask.sum() + ridge

    def held_out_logits() -> Tensor:
        logits = [network(*on_device(pack(bags)), len(bags)).cpu() for bags in _packs(data)]
        return torch.cat(logits)[np.arange(len(inner_fold)), inner_fold]

    with seeded(context.seed):
        network = build_ensemble(len(mean), len(classes), settings)
        network.mean.copy_(torch.from_numpy(mean))
        network.scale.copy_(torch.from_numpy(scale))
        network.linear.weight.data.copy_(torch.from_numpy(start.weights).flatten(0, 1))
        network.linear.bias.data.copy_(torch.from_numpy(start.biases).flatten())
        objective = Objective(
            len(patients), batch, loss, lambda: cross_entropy(held_out_logits(), labels).item()
        )
        train(network, objective, settings, context.seed, context.on_epoch)
    with torch.no_grad():
        logits = held_out_logits().numpy()
    return calibration_part(network, {"width": len(mean)}, logits, labels.numpy())


def build_ensemble(width: int, classes: int, settings: SlideLabelSettings) -> BagEnsemble:
    """Build an untrained ensemble."""
    return BagEnsemble(
        width, classes, settings.members, settings.hidden, settings.dropout, settings.pooling
    )
