"""The training patients' bags, read as they are needed, and what one pass over them finds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import normalize

from coverslip.contract.dataset import Dataset, some_tiles
from coverslip.nets.bag_summary import BagSummary, Standardise

_FEWEST_BAGS = 256
_SAMPLED_TILES, _TILES_PER_PROTOTYPE = 16_000, 8
# Wide features get fewer prototypes, so that matching a tile costs the same at any width.
_MOST_PROTOTYPES, _PROTOTYPE_VALUES = 1024, 1 << 19


@dataclass(frozen=True)
class Bags:
    """Some bags by number: `whole` reads one, and `sample` up to about so many of its tiles."""

    count: int
    whole: Callable[[int], np.ndarray]
    sample: Callable[[int, int, np.random.Generator], np.ndarray]

    @classmethod
    def of(cls, data: Dataset) -> Bags:
        patients = data.units["patient"].tolist()
        return cls(
            len(patients),
            lambda k: data.bag(patients[k]),
            lambda k, most, rng: data.sample(patients[k], most, rng),
        )

    @classmethod
    def in_memory(cls, bags: Sequence[np.ndarray]) -> Bags:
        return cls(len(bags), bags.__getitem__, lambda k, most, rng: some_tiles(bags[k], most, rng))

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.whole, range(self.count))


def epoch_size(bags: int) -> int:
    """Count the bags in an epoch. A small cohort's are repeated, or it would have too few steps."""
    return bags * -(-_FEWEST_BAGS // bags)


def fit_summary(bags: Bags, seed: int) -> BagSummary:
    """Find each feature's mean and spread, and the prototypes, in a sample of each bag's tiles.

    Prototypes are random tiles after one step of spherical k-means, so each stands for its
    neighbours. More steps predict no better.
    """
    rng, each = np.random.default_rng(seed), -(-_SAMPLED_TILES // bags.count)
    drawn = [bags.sample(k, each, rng) for k in range(bags.count)]
    tiles = torch.from_numpy(np.concatenate(drawn)).float()
    spread = tiles.std(0, correction=0)
    standardise = Standardise(tiles.mean(0), spread + 0.01 * spread.mean() + 1e-8)
    tiles = normalize(standardise(tiles), dim=1)
    count = min(
        _MOST_PROTOTYPES, _PROTOTYPE_VALUES // tiles.shape[1], len(tiles) // _TILES_PER_PROTOTYPE
    )
    seeds = tiles[rng.permutation(len(tiles))[: max(1, count)]]
    prototypes = seeds.index_add(0, (tiles @ seeds.T).argmax(1), tiles)
    return BagSummary(standardise, normalize(prototypes, dim=1))
