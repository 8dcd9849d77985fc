"""Multiple-instance learning (MIL) pooling over concatenated bags, which need no padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def pack(bags: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """Concatenate bags, and return them with each row's bag index."""
    bag_index = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    return torch.from_numpy(np.concatenate(bags, dtype=np.float32)), torch.from_numpy(bag_index)


def bag_softmax(scores: Tensor, bag: Tensor, bags: int) -> Tensor:
    """Take a softmax over the rows of each bag; `bag` gives each row's bag index."""
    scores = scores.float()
    empty = scores.new_zeros(bags, *scores.shape[1:])
    index = bag.view(-1, *[1] * (scores.ndim - 1)).expand_as(scores)
    highest = empty.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
    weights = (scores - highest[bag]).exp()
    return weights / empty.index_add(0, bag, weights)[bag]
