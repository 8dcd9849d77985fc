"""Training an ensemble of one published architecture."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from coverslip.contract.parts import FitContext
from coverslip.methods.bag_model.bags import Bags, epoch_size
from coverslip.methods.bag_model.candidates import bag_runtime
from coverslip.methods.bag_model.settings import BagModelSettings
from coverslip.methods.bag_model.targets import MemberLabels
from coverslip.nets.published_mil import PublishedMil
from coverslip.nets.training import Batch, Objective, on_device, train


def train_published(
    ensemble: PublishedMil,
    bags: Bags,
    labels: MemberLabels,
    settings: BagModelSettings,
    context: FitContext,
) -> np.ndarray:
    """Train `ensemble` in place, and give each bag's out-of-fold outputs."""

    def batch(indices: np.ndarray, rng: np.random.Generator, used: Tensor) -> Batch:
        drawn = [bags.sample(k, settings.max_tiles, rng) for k in indices]
        places = np.arange(max(map(len, drawn)))
        tiles = torch.from_numpy(np.array([own[places % len(own)] for own in drawn]))
        mask = torch.from_numpy(np.array([places < len(own) for own in drawn]))
        return tiles, mask, labels.values[indices], used[indices]

    def loss(tiles: Tensor, mask: Tensor, values: Tensor, used: Tensor) -> Tensor:
        """Sum the losses of the bags that each network uses. Validation leaves out any extras."""
        tiles, total = ensemble.standardise(tiles), values.new_zeros((), requires_grad=True)
        for member, column in used.any(0).nonzero().tolist():
            rows, network = used[:, member, column] > 0, ensemble.networks[member][column]
            logits, own = ensemble.loss(network, tiles[rows], mask[rows], values[rows, column])
            if not ensemble.training:
                own = binary_cross_entropy_with_logits(logits.float(), values[rows, column])
            total = total + own * rows.sum()
        return total

    def validate() -> float:
        rng, pieces = np.random.default_rng(0), -(-bags.count // settings.batch_size)
        chunks = np.array_split(np.argsort(labels.fold, kind="stable"), pieces)
        total = sum(loss(*on_device(batch(rows, rng, labels.validates))).item() for rows in chunks)
        return total / labels.validates.sum().item()

    objective = Objective(
        epoch_size(bags.count),
        lambda indices, rng: batch(indices % bags.count, rng, labels.trains),
        lambda *tensors: loss(*tensors) / tensors[-1].sum().clamp(1),
        validate,
    )
    train(ensemble, objective, settings, context.seed, context.on_epoch)
    return labels.left_out(np.array([logits for (logits,) in bag_runtime(ensemble).stream(bags)]))
