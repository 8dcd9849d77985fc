"""The training loop of every network."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch

from coverslip.core.errors import CoverslipError
from coverslip.nets.runtime import NO_ROOM, best_device
from coverslip.nets.schedule import OnEpoch, Schedule

Batch = tuple[torch.Tensor, ...]


@dataclass(frozen=True)
class Objective:
    """The training data and the loss to minimise.

    `batch` turns the indices of some of the `size` training samples into tensors, and `loss`
    takes those tensors. `validate` gives the loss on samples that the network is not fitted to.
    With `sample_weights`, an epoch draws `size` samples with those probabilities.
    """

    size: int
    batch: Callable[[np.ndarray, np.random.Generator], Batch]
    loss: Callable[..., torch.Tensor]
    validate: Callable[[], float] | None = None
    sample_weights: np.ndarray | None = None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fix PyTorch's random numbers within a block, and leave the caller's as they were."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        yield


def on_device(batch: Iterable[torch.Tensor]) -> Batch:
    """Move tensors to the training device."""
    device = best_device()
    pinned = (tensor.pin_memory() if device.type == "cuda" else tensor for tensor in batch)
    return tuple(tensor.to(device, non_blocking=True) for tensor in pinned)


def mixed_precision(heavy: bool = True) -> torch.autocast:
    """Autocast to bfloat16 where the hardware has it. On a CPU only `heavy` networks gain."""
    if torch.cuda.is_available():
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported())
    native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, heavy and native)


def in_batches(
    network: Callable[[torch.Tensor], torch.Tensor], tiles: Iterable[np.ndarray], size: int
) -> torch.Tensor:
    """Run a network that is being trained over tiles, in batches and without gradients."""
    iterator, outputs = iter(tiles), []
    with torch.no_grad(), mixed_precision():
        while chunk := list(islice(iterator, size)):
            outputs.append(network(*on_device([torch.from_numpy(np.stack(chunk))])).float().cpu())
    return torch.cat(outputs)


def mean_loss(loss: Callable[..., torch.Tensor], batches: Iterable[Batch]) -> float:
    """Return the mean loss over batches of pixels."""
    with mixed_precision():
        return float(np.mean([loss(*on_device(batch)).item() for batch in batches]))


def _epoch_order(objective: Objective, size: int, rng: np.random.Generator) -> np.ndarray:
    if objective.sample_weights is None:
        return np.resize(rng.permutation(objective.size), size)
    return rng.choice(len(objective.sample_weights), size, p=objective.sample_weights)


def _warmup_cosine(progress: float) -> float:
    """Return the learning-rate multiplier: linear warm-up and cosine decay."""
    return min(1, 0.05 + progress / 0.1) * (1 + math.cos(math.pi * progress)) / 2


def _backward(
    network: torch.nn.Module,
    objective: Objective,
    indices: np.ndarray,
    rng: np.random.Generator,
    pieces: int,
    heavy: bool,
) -> tuple[torch.Tensor, int]:
    """Compute one batch's gradients, accumulating over more `pieces` if memory runs out.

    Return the loss and the number of pieces used.
    """
    while True:
        network.zero_grad()
        total = torch.zeros((), device=best_device())
        try:
            for piece in np.array_split(indices, min(pieces, len(indices))):
                with mixed_precision(heavy):
                    loss = objective.loss(*on_device(objective.batch(piece, rng)))
                loss = loss * (len(piece) / len(indices))
                loss.backward()
                total += loss.detach()
            return total, pieces
        except torch.OutOfMemoryError:
            if pieces >= len(indices):
                raise CoverslipError(NO_ROOM) from None
            pieces *= 2


def train(
    network: torch.nn.Module, objective: Objective, schedule: Schedule, seed: int, on_epoch: OnEpoch
) -> None:
    """Train `network` in place, and leave it in evaluation mode.

    It keeps the weights of its best validation epoch or, with no `patience`, of its last.
    """
    network.to(best_device()).eval()
    size = getattr(schedule, "epoch_tiles", None) or objective.size
    trainable = [p for p in network.parameters() if p.requires_grad]
    optimiser = torch.optim.AdamW(
        trainable, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    steps = math.ceil(size / schedule.batch_size)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: _warmup_cosine(step / (steps * schedule.epochs)) if schedule.anneal else 1,
    )
    rng, pieces = np.random.default_rng(seed), 1
    best_loss, best_epoch, best_state = math.inf, 0, None
    if objective.validate is not None:  # the starting point may be the best there is
        with torch.no_grad():
            best_loss, best_state = objective.validate(), copy.deepcopy(network.state_dict())
        on_epoch(0, {"val_loss": best_loss})
    for epoch in range(1, schedule.epochs + 1):
        network.train()
        total = torch.zeros((), device=best_device())
        # Batches of even size: a last batch of one sample would break batch normalisation.
        for indices in np.array_split(_epoch_order(objective, size, rng), steps):
            loss, pieces = _backward(network, objective, indices, rng, pieces, schedule.heavy)
            optimiser.step()
            scheduler.step()
            total += loss
        network.eval()
        losses = {"train_loss": total.item() / steps}
        if objective.validate is not None:
            with torch.no_grad():
                losses["val_loss"] = objective.validate()
        if not all(map(math.isfinite, losses.values())):
            raise CoverslipError(f"Training diverged in epoch {epoch}. Lower learning_rate.")
        on_epoch(epoch, losses)
        if schedule.patience is None:
            best_state = None
        elif losses.get("val_loss", math.inf) < best_loss:
            best_loss, best_epoch = losses["val_loss"], epoch
            best_state = copy.deepcopy(network.state_dict())
        elif best_state is not None and epoch - best_epoch >= schedule.patience:
            break
    if best_state is not None:
        network.load_state_dict(best_state)


def to_arrays(network: torch.nn.Module) -> dict[str, np.ndarray]:
    """Return a network's weights as arrays, for saving."""
    return {name: v.detach().cpu().contiguous().numpy() for name, v in network.state_dict().items()}


def from_arrays(network: torch.nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """Put saved weights into a network."""
    network.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
    network.eval()
