"""A convolutional autoencoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from coverslip.nets.pixels import Normalise


class Autoencoder(nn.Module):
    """Encodes a uint8 tile by halving it `depth` times, to `width` channels, and decodes it.

    It outputs the tile's embedding: the flattened bottleneck or, if `pooled`, the mean and standard
    deviation of every encoder channel, which do not depend on where in the tile a pattern lies.
    """

    def __init__(self, depth: int, width: int, pooled: bool) -> None:
        super().__init__()
        widths = [3, max(1, width // 2), *[width] * (depth - 1)] if depth > 1 else [3, width]
        self.normalise, self.pooled = Normalise((0.7,) * 3, (0.25,) * 3), pooled
        self.encoder = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(a, b, 4, 2, 1, padding_mode="replicate"), nn.BatchNorm2d(b), nn.ReLU()
            )
            for a, b in pairwise(widths)
        )
        layers = [
            m
            for a, b in pairwise(widths[::-1])
            for m in (nn.ConvTranspose2d(a, b, 4, 2, 1), nn.ReLU())
        ]
        self.decoder = nn.Sequential(*layers[:-1])
        self.to(memory_format=torch.channels_last)

    def _stages(self, pixels: Tensor) -> list[Tensor]:
        stages = [self.normalise(pixels)]
        for layer in self.encoder:
            stages.append(layer(stages[-1]))
        return stages

    def forward(self, pixels: Tensor) -> Tensor:
        stages = self._stages(pixels)[1:]
        if not self.pooled:
            return stages[-1].flatten(1)
        return torch.cat(
            [each for x in stages for each in (x.mean((2, 3)), x.std((2, 3), correction=0))], 1
        )

    def loss(self, pixels: Tensor) -> Tensor:
        """Return the mean squared error of the reconstruction."""
        stages = self._stages(pixels)
        return mse_loss(self.decoder(stages[-1]).float(), stages[0])

    def reconstruct(self, pixels: Tensor) -> Tensor:
        """Encode and decode tiles, and return them as uint8."""
        image = self.decoder(self._stages(pixels)[-1]) * self.normalise.std + self.normalise.mean
        return image.permute(0, 2, 3, 1).clamp(0, 255).byte()
