"""A U-Net (Ronneberger et al. 2015)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from coverslip.nets.detector import block
from coverslip.nets.pixels import Normalise


def _two_convs(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(block(inputs, outputs), block(outputs, outputs))


class UNet(nn.Module):
    """Maps uint8 images, with sides that are multiples of 16, to logits for each pixel."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width, 8 * width, 8 * width]
        self.normalise = Normalise((0.5,) * 3, (0.5,) * 3)
        self.down = nn.ModuleList(map(_two_convs, [3, *widths[:-1]], widths, strict=True))
        self.up = nn.ModuleList(
            _two_convs(widths[k + 1] + widths[k], widths[k]) for k in (3, 2, 1, 0)
        )
        self.head = nn.Conv2d(width, outputs, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> Tensor:
        x, skipped = self.normalise(pixels), []
        for level, layer in enumerate(self.down):
            x = layer(max_pool2d(x, 2) if level else x)
            skipped.append(x)
        for layer, skip in zip(self.up, skipped[-2::-1], strict=True):
            x = layer(torch.cat([interpolate(x, scale_factor=2), skip], dim=1))
        return self.head(x)
