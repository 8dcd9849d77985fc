"""A bag model's trained candidates: each one's outputs for a bag, and for each of its tiles."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from coverslip.methods.bag_model.settings import MEAN, PROTOTYPES, TOP_TILES, BagModelSettings
from coverslip.nets.bag_summary import CHUNK, BagSummary, Standardise
from coverslip.nets.published_mil import PublishedMil
from coverslip.nets.runtime import Runtime
from coverslip.nets.top_tiles import TopTiles
from coverslip.nets.training import from_arrays

Arrays = Mapping[str, np.ndarray]
NETWORK = "network."  # starts the names of the network's arrays


@dataclass(frozen=True)
class TileOutputs:
    """Each tile's outputs (tiles, columns), on the scale of a bag's, and any attention."""

    outputs: np.ndarray
    attention: np.ndarray | None = None


class Candidate(Protocol):
    """One of the models that are blended."""

    def outputs(self, bag: np.ndarray) -> np.ndarray:
        """Give a whole bag's output in each column."""

    def tile_outputs(self, bag: np.ndarray, columns: slice) -> TileOutputs:
        """Say which way each tile pushes some of those outputs."""


def bag_runtime(network: torch.nn.Module) -> Runtime:
    """Run a network that takes one bag at a time."""
    return Runtime(network, np.zeros(1), ragged=True)


def build_network(
    name: str, standardise: Standardise, columns: int, settings: BagModelSettings
) -> TopTiles | PublishedMil:
    """Build an untrained ensemble."""
    members, dropout = settings.members, settings.dropout
    if name == TOP_TILES:
        return TopTiles(standardise, columns, members, settings.hidden or 32, dropout)
    return PublishedMil(name, standardise, columns, members, settings.hidden or 128, dropout)


@dataclass(frozen=True)
class Linear:
    """A ridge regression's weights (features, columns) and biases."""

    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def named(cls, name: str, arrays: Arrays) -> Linear:
        return cls(arrays[f"{name}.weights"], arrays[f"{name}.biases"])

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights + self.biases


class _Mean:
    """Ridge regression on a bag's mean. A tile's outputs are those of a bag of it alone."""

    def __init__(self, standardise: Standardise, arrays: Arrays) -> None:
        self._standardise, self._linear = standardise, Linear.named(MEAN, arrays)

    def _chunks(self, bag: np.ndarray) -> Iterator[torch.Tensor]:
        return map(self._standardise, torch.from_numpy(bag).split(CHUNK))

    def outputs(self, bag: np.ndarray) -> np.ndarray:
        sums = torch.stack([tiles.sum(0) for tiles in self._chunks(bag)])
        return self._linear(sums.sum(0).numpy() / len(bag))

    def tile_outputs(self, bag: np.ndarray, columns: slice) -> TileOutputs:
        outputs = [self._linear(tiles.numpy())[:, columns] for tiles in self._chunks(bag)]
        return TileOutputs(np.concatenate(outputs))


class _Prototypes:
    """Ridge regression on a bag's best match for each prototype."""

    def __init__(self, standardise: Standardise, arrays: Arrays) -> None:
        self._summary = BagSummary(standardise, torch.tensor(arrays[PROTOTYPES]))
        self._runtime, self._linear = bag_runtime(self._summary), Linear.named(PROTOTYPES, arrays)
        self._usual = arrays[f"{PROTOTYPES}.usual"]

    def outputs(self, bag: np.ndarray) -> np.ndarray:
        ((_, best, _),) = self._runtime.stream([bag])
        return self._linear(best)

    def tile_outputs(self, bag: np.ndarray, columns: slice) -> TileOutputs:
        """Share each prototype's effect among the tiles most like it. Their mean is the bag's."""
        cosines = self._summary.cosines(self._summary.standardise(torch.from_numpy(bag)))
        shares = (cosines / (cosines.std(0, correction=0) + 1e-6)).softmax(0).numpy()
        effects = (cosines.amax(0).numpy() - self._usual)[:, None] * self._linear.weights[
            :, columns
        ]
        return TileOutputs(len(bag) * (shares @ effects) + self._linear(self._usual)[columns])


class _Ensemble[N: (TopTiles, PublishedMil)]:
    """The mean of an ensemble's members."""

    def __init__(self, network: N) -> None:
        self._network: N = network
        self._runtime = bag_runtime(network)

    def outputs(self, bag: np.ndarray) -> np.ndarray:
        ((logits, *_),) = self._runtime.stream([bag])
        return logits.mean(axis=0)


class _TopTiles(_Ensemble[TopTiles]):
    def tile_outputs(self, bag: np.ndarray, columns: slice) -> TileOutputs:
        ((_, tiles),) = self._runtime.stream([bag])
        return TileOutputs(tiles[..., columns].mean(axis=1))


class _Published(_Ensemble[PublishedMil]):
    def tile_outputs(self, bag: np.ndarray, columns: slice) -> TileOutputs:
        """Score tiles by gradient times input, shifted so that their mean is the bag's output."""
        tiles = self._network.standardise(torch.from_numpy(bag)).requires_grad_()
        outputs, attention = [], []
        for network in (each for own in self._network.networks for each in own[columns]):
            logit = network.predict(tiles[None], return_inst_pred=False).sum()
            pushes = len(bag) * (torch.autograd.grad(logit, tiles)[0] * tiles).sum(1)
            outputs.append((logit + pushes - pushes.mean()).detach().numpy())
            if (weights := self._network.attention(network, tiles.detach())) is not None:
                attention.append(weights.numpy())
        by_member = np.reshape(outputs, (len(self._network.networks), -1, len(bag)))
        return TileOutputs(by_member.mean(axis=0).T, np.mean(attention, 0) if attention else None)


def load_candidate(
    name: str, arrays: Arrays, columns: int, settings: BagModelSettings
) -> Candidate:
    """Build a trained candidate that reads bags."""
    standardise = Standardise(torch.tensor(arrays["tile_mean"]), torch.tensor(arrays["tile_scale"]))
    if name in (MEAN, PROTOTYPES):
        return (_Mean if name == MEAN else _Prototypes)(standardise, arrays)
    network = build_network(name, standardise, columns, settings).requires_grad_(False)
    own = {key.removeprefix(NETWORK): v for key, v in arrays.items() if key.startswith(NETWORK)}
    from_arrays(network, own)
    return _TopTiles(network) if isinstance(network, TopTiles) else _Published(network)
