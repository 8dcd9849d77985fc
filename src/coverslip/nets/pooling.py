"""Multiple-instance learning (MIL) pooling over concatenated bags, which need no padding."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

Pooling = Literal["attention", "mean", "max"]


def pack(bags: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """Concatenate bags, and return them with each row's bag index."""
    bag_index = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    return torch.from_numpy(np.concatenate(bags, dtype=np.float32)), torch.from_numpy(bag_index)


def _per_bag(values: Tensor, bag: Tensor, bags: int, reduce: str) -> Tensor:
    empty = values.new_zeros(bags, *values.shape[1:])
    if reduce == "sum":
        return empty.index_add(0, bag, values)
    index = bag.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
    return empty.scatter_reduce(0, index, values, reduce, include_self=False)


def bag_softmax(scores: Tensor, bag: Tensor, bags: int) -> Tensor:
    """Take a softmax over the rows of each bag; `bag` gives each row's bag index."""
    scores = scores.float()
    weights = (scores - _per_bag(scores.detach(), bag, bags, "amax")[bag]).exp()
    return weights / _per_bag(weights, bag, bags, "sum")[bag]


class BagEnsemble(nn.Module):
    """An ensemble of MIL networks, computed together.

    Each member gives every tile a logit per output, from a linear path plus a hidden layer, and
    pools those logits. Gated attention (Ilse et al. 2018) starts uniform and the hidden path
    starts at zero, so training sets out from logistic regression on the mean of the bag.
    """

    mean: Tensor
    scale: Tensor

    def __init__(
        self, width: int, outputs: int, members: int, hidden: int, dropout: float, pooling: Pooling
    ) -> None:
        super().__init__()
        self.members, self.outputs, self.pooling, self.dropout = members, outputs, pooling, dropout
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.project = nn.Linear(width, members * hidden)
        self.linear = nn.Linear(width, members * outputs)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        self.head = nn.Parameter(torch.zeros(members, hidden, outputs))
        gate = max(1, hidden // 2)
        self.gates = nn.Parameter(torch.randn(members, hidden, 2 * gate) / hidden**0.5)
        self.attend = nn.Parameter(torch.zeros(members, gate, 1))

    def tiles(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits (tiles, members, outputs) and attention scores (tiles, members, 1)."""
        x = ((features - self.mean) / self.scale).clamp(-6, 6)
        hidden = self.project(x).relu()
        if self.training and self.dropout:
            hidden = hidden * (torch.rand_like(hidden) >= self.dropout) / (1 - self.dropout)
        hidden = hidden.unflatten(1, (self.members, -1)).transpose(0, 1)
        logits = self.linear(x).unflatten(1, (self.members, -1))
        logits = logits + (hidden @ self.head).transpose(0, 1)
        if self.pooling != "attention":
            return logits, torch.zeros_like(logits[..., :1])
        value, gate = (hidden @ self.gates).chunk(2, dim=-1)
        return logits, ((value.tanh() * gate.sigmoid()) @ self.attend).transpose(0, 1)

    def forward(self, features: Tensor, bag: Tensor, bags: int) -> Tensor:
        """Return the logits (bags, members, outputs) of packed bags."""
        logits, scores = self.tiles(features)
        if self.pooling == "max":
            return _per_bag(logits, bag, bags, "amax")
        return _per_bag(bag_softmax(scores, bag, bags) * logits, bag, bags, "sum")


class OneBag(nn.Module):
    """Wraps an ensemble for `Runtime`: returns one bag's logits, attention and tile logits."""

    def __init__(self, ensemble: BagEnsemble) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, scores = self.ensemble.tiles(batch[0])
        attention = scores.float().softmax(0)
        pooled = logits.amax(0) if self.ensemble.pooling == "max" else (attention * logits).sum(0)
        return pooled.mean(0)[None], attention.mean(1).T, logits.mean(1)[None]
