"""Training the top-tiles network on a shortlist of each bag's tiles.

Only a bag's extreme tiles get a gradient, so reading all of it at every step would be wasted. A
shortlist starts with the bag's least typical tiles and some random ones. Before each round of
training, one pass over the whole bags adds the tiles that the network now finds most extreme.
"""

from collections.abc import Iterator, Sequence
from itertools import batched, pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from coverslip.methods.bag_model.bags import Bags, epoch_size
from coverslip.methods.bag_model.candidates import bag_runtime
from coverslip.methods.bag_model.settings import BagModelSettings
from coverslip.methods.bag_model.targets import MemberLabels
from coverslip.nets.bag_summary import Standardise
from coverslip.nets.runtime import best_device
from coverslip.nets.top_tiles import TopTiles
from coverslip.nets.training import Batch, Objective, on_device, train

_ROUNDS, _ADDED, _RANDOM = 3, 32, 16
_SMALL_BAG = _RANDOM + (_ROUNDS + 1) * _ADDED  # tiles; a shortlist would come to hold them all


class Shortlist:
    """Some of one bag's `tiles`: standardised, less the bag's `mean`, and in half precision.

    `typical` says how common each of the bag's tiles is in the cohort.
    """

    def __init__(
        self, standardise: Standardise, bag: np.ndarray, mean: np.ndarray, typical: np.ndarray
    ) -> None:
        self._standardise, self.mean = standardise, torch.from_numpy(mean)
        self._rows, self.tiles = np.zeros(0, int), np.zeros((0, len(mean)), "f2")
        self.whole = len(bag) <= _SMALL_BAG
        self.add(
            bag, np.random.default_rng(0).random(len(bag)), len(bag) if self.whole else _RANDOM
        )
        self.add(bag, -typical)

    def add(self, bag: np.ndarray, priority: np.ndarray, count: int = _ADDED) -> None:
        """Add the tiles of highest priority that it lacks."""
        order = np.argsort(-priority)
        rows = order[~np.isin(order, self._rows)][:count]
        centred = self._standardise(torch.from_numpy(bag[rows])) - self.mean
        self._rows, self.tiles = np.r_[self._rows, rows], np.r_[self.tiles, centred.half().numpy()]


def _packed(shortlists: Sequence[Shortlist]) -> Batch:
    """Give the arguments of `TopTiles.packed`."""
    sizes = torch.tensor([len(each.tiles) for each in shortlists])
    bag, place = (torch.arange(int(sizes.max())) < sizes[:, None]).nonzero().T
    return torch.from_numpy(np.concatenate([each.tiles for each in shortlists])), bag, place, sizes


def _objective(network: TopTiles, shortlists: list[Shortlist], labels: MemberLabels) -> Objective:
    def batch(indices: np.ndarray, rng: np.random.Generator) -> Batch:
        rows = indices % len(shortlists)
        return labels.values[rows], labels.trains[rows], *_packed([shortlists[k] for k in rows])

    def loss(values: Tensor, trains: Tensor, *packed: Tensor) -> Tensor:
        logits = network.packed(*packed)
        return binary_cross_entropy_with_logits(logits, values[:, None].expand_as(logits), trains)

    return Objective(epoch_size(len(shortlists)), batch, loss)


def _start(network: TopTiles, shortlists: list[Shortlist], labels: MemberLabels) -> None:
    means = torch.stack([shortlist.mean for shortlist in shortlists])
    rates = (labels.values[:, None] * labels.trains).sum(0) / labels.trains.sum(0).clamp(1)
    contrasts = torch.einsum("pmc,pw->mcw", (labels.values[:, None] - rates) * labels.trains, means)
    sample = np.concatenate([each.tiles[:_RANDOM] for each in shortlists])
    network.start(torch.from_numpy(sample).float(), contrasts)
    network.bias.data[:] = rates.logit(1e-3)


def _mine(network: TopTiles, bags: Bags, shortlists: list[Shortlist]) -> np.ndarray:
    """Add each bag's most extreme tiles to its shortlist, and give the whole bags' logits."""
    runtime, logits = bag_runtime(network), np.zeros((bags.count, *network.bias.shape), "f4")
    small = [k for k, shortlist in enumerate(shortlists) if shortlist.whole]
    with torch.no_grad():
        for rows in batched(small, 64, strict=False):
            packed = on_device(_packed([shortlists[k] for k in rows]))
            logits[list(rows)] = network.packed(*packed).cpu().numpy()
    for k, shortlist in enumerate(shortlists):
        if not shortlist.whole:
            ((logits[k], tiles),) = runtime.stream([bag := bags.whole(k)])
            scores = torch.from_numpy(tiles).flatten(1)
            extreme = (scores - scores.mean(0)).abs() / (scores.std(0) + 1e-9)
            shortlist.add(bag, extreme.amax(1).numpy())
    return logits


def train_in_rounds(
    network: TopTiles,
    bags: Bags,
    shortlists: list[Shortlist],
    labels: MemberLabels,
    settings: BagModelSettings,
    seed: int,
) -> Iterator[tuple[int, np.ndarray]]:
    """Train `network` in place, and yield each round's last epoch and out-of-fold outputs."""
    _start(network, shortlists, labels)
    _mine(network.to(best_device()).eval(), bags, shortlists)
    objective = _objective(network, shortlists, labels)
    ends = np.unique(np.linspace(0, settings.epochs, _ROUNDS + 1, dtype=int)).tolist()
    for start, end in pairwise(ends):
        schedule = settings.model_copy(update={"epochs": end - start, "patience": None})
        train(network, objective, schedule, seed + start, lambda *_: None)
        yield end, labels.left_out(_mine(network, bags, shortlists))
