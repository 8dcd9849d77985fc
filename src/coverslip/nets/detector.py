"""A cell detector: a backbone, a BiFPN-like neck, and an anchor-free YOLO-style head."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from coverslip.nets.backbones import described, staged_trunk
from coverslip.nets.pixels import Normalise

STRIDES = (4, 8, 16)  # cells are small, so the backbone's coarser stages are left out
STRIDE = STRIDES[0]
OBJECT, OFFSET, SIZE, CLASSES = 0, slice(1, 3), slice(3, 5), slice(5, None)


def block(inputs: int, outputs: int, side: int = 3) -> nn.Module:
    """Build a block of convolution, batch normalisation and ReLU."""
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Fusion(nn.Module):
    """A learnt weighted mean of maps, then a convolution."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.weights, self.block = nn.Parameter(torch.zeros(count)), block(width, width)

    def forward(self, *maps: Tensor) -> Tensor:
        weights = self.weights.softmax(0).to(maps[0].dtype)
        total = weights[0] * maps[0]
        for index in range(1, len(maps)):
            total = total + weights[index] * maps[index]
        return self.block(total)


class Detector(nn.Module):
    """Maps uint8 pixels to predictions at `STRIDE`, and to the backbone's coarsest features.

    Each position of the map holds the logit that a cell's centre is near, the offset to that centre
    and the logarithm of its box (both in strides), and the logit of each class.
    """

    def __init__(self, source: str, pretrained: bool, info: Mapping[str, Any]) -> None:
        super().__init__()
        self.backbone, width = staged_trunk(source, pretrained, STRIDES), info["width"]
        self.info = described(self.backbone) | dict(info)
        self.normalise = Normalise(self.info["mean"], self.info["std"])
        self.lateral = nn.ModuleList(
            block(n, width, 1) for n in self.backbone.feature_info.channels()
        )
        self.fusions = nn.ModuleList(_Fusion(count, width) for count in (2, 2, 3, 2))
        self.place = nn.Conv2d(width, 5, 3, padding=1)
        self.kind = nn.Conv2d(width, info["classes"], 1)
        self.place.bias.data[OBJECT] = -2.5  # type: ignore[union-attr]
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        stages = self.backbone(self.normalise(pixels))
        fine, middle, coarse = (layer(x) for layer, x in zip(self.lateral, stages, strict=True))
        # Down from the coarse level, back up from the fine one, and down again to the head.
        down = self.fusions[0](middle, interpolate(coarse, scale_factor=2))
        fine = self.fusions[1](fine, interpolate(down, scale_factor=2))
        middle = self.fusions[2](middle, down, max_pool2d(fine, 2))
        fine = self.fusions[3](fine, interpolate(middle, scale_factor=2))
        return torch.cat([self.place(fine), self.kind(fine)], dim=1), stages[-1]
