"""A convolutional autoencoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from coverslip.nets.pixels import Normalise


class Autoencoder(nn.Module):
    """Halves a uint8 tile `depth` times, down to `width` channels, and builds it up again.

    Its output is the tile's code: the middle layer as it is or, if `pooled`, the mean and spread
    of every channel of the encoder, which do not depend on where in the tile a pattern lies.
    """

    def __init__(self, depth: int, width: int, pooled: bool) -> None:
        super().__init__()
        widths = [3, *[max(1, width // 2)] * (depth > 1), *[width] * max(1, depth - 1)]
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
        """The mean squared error of the reconstruction."""
        stages = self._stages(pixels)
        return mse_loss(self.decoder(stages[-1]).float(), stages[0])

    def reconstruct(self, pixels: Tensor) -> Tensor:
        """The tiles as their middle layer gives them back, in uint8."""
        image = self.decoder(self._stages(pixels)[-1]) * self.normalise.std + self.normalise.mean
        return image.permute(0, 2, 3, 1).clamp(0, 255).byte()
