"""Summarising a bag by its mean, and by its best match for each of some prototype tiles."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

_LIMIT = 6  # standard deviations
CHUNK = 1024  # tiles at a time, so that a large bag's arithmetic stays in the cache


class Standardise(nn.Module):
    """Turns tile features of any precision into clipped z-scores."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("scale", scale)

    def forward(self, features: Tensor) -> Tensor:
        return (features.float() - self.mean).div_(self.scale).clamp_(-_LIMIT, _LIMIT)


class BagSummary(nn.Module):
    """Gives a bag's mean, its best cosine with each prototype, and how typical each tile is.

    The best matches are the embedding of MILES (Chen, Bi and Wang 2006). They say which kinds of
    tissue a slide holds, however little of it there is, where the mean says what it mostly holds.
    """

    prototypes: Tensor

    def __init__(self, standardise: Standardise, prototypes: Tensor) -> None:
        super().__init__()
        self.standardise = standardise
        self.register_buffer("prototypes", prototypes)

    def cosines(self, tiles: Tensor) -> Tensor:
        """Compare standardised tiles with each prototype."""
        return normalize(tiles, dim=1) @ self.prototypes.T

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sums, best, typical = [], [], []
        for tiles in map(self.standardise, batch[0].split(CHUNK)):
            cosines = self.cosines(tiles)
            sums.append(tiles.sum(0))
            best.append(cosines.amax(0))
            typical.append(cosines.clamp_(min=0).square_().square_().sum(1))
        mean = torch.stack(sums).sum(0) / batch.shape[1]
        return mean[None], torch.stack(best).amax(0)[None], torch.cat(typical)[None]
