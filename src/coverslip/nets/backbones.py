"""timm networks as the backbones (trunks) of tile classifiers and detectors."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from coverslip.core.errors import CoverslipError
from coverslip.nets.pixels import Normalise
from coverslip.nets.pretrained import fetching, timm_network


def pooled_trunk(source: str, pretrained: bool, tile_px: int) -> Any:
    """Build a backbone without its head, sized for the tiles if its input size is fixed."""
    with fetching(source):
        network = timm_network(source, pretrained, num_classes=0)
        if network.pretrained_cfg.get("fixed_input_size"):
            return timm_network(source, pretrained, num_classes=0, img_size=tile_px)
    return network


def staged_trunk(source: str, pretrained: bool, strides: Sequence[int]) -> Any:
    """Build a backbone that returns its feature maps at `strides`, without later layers."""
    with fetching(source):
        whole = timm_network(source, False)
        stages = {stage["reduction"]: i for i, stage in enumerate(_stages(whole))}
        if not set(strides) <= set(stages) or whole.pretrained_cfg.get("fixed_input_size"):
            raise CoverslipError(
                f"{source} has no feature maps at strides of {', '.join(map(str, strides))} pixels"
                " for inputs of any size. Choose a convolutional backbone."
            )
        # Tracing drops the later layers of every family; timm's other wrappers keep some.
        indices = [stages[stride] for stride in strides]
        return timm_network(
            source, pretrained, features_only=True, feature_cls="fx", out_indices=indices
        )


def _stages(network: Any) -> Any:
    stages = getattr(network, "feature_info", [])
    return getattr(stages, "info", stages)


def described(trunk: Any) -> dict[str, Any]:
    """Return the architecture that rebuilds a backbone, and the mean and std of its input."""
    return {key: trunk.pretrained_cfg[key] for key in ("architecture", "mean", "std")}


class TileNetwork(nn.Module):
    """A tile classifier: maps uint8 tiles to logits and the features behind them.

    `info` has `tile_px`, `classes` and, if the trunk is cut short, the `stride` where it ends.
    """

    def __init__(self, source: str, pretrained: bool, info: Mapping[str, Any]) -> None:
        super().__init__()
        self.staged, side = bool(info.get("stride")), info["tile_px"]
        trunk = (
            staged_trunk(source, pretrained, [info["stride"]])
            if self.staged
            else pooled_trunk(source, pretrained, side)
        )
        self.info = described(trunk) | dict(info)
        self.normalise = Normalise(self.info["mean"], self.info["std"])
        self.backbone = trunk.to(memory_format=torch.channels_last).eval()
        with torch.no_grad():
            width = self.features(torch.zeros(1, side, side, 3)).shape[1]
        self.head = nn.Linear(width, info["classes"])

    def feature_map(self, pixels: Tensor) -> Tensor:
        """Return the features before pooling, for an image of any size."""
        x = self.normalise(pixels)
        return self.backbone(x)[0] if self.staged else self.backbone.forward_features(x)

    def features(self, pixels: Tensor) -> Tensor:
        if self.staged:
            return self.feature_map(pixels).mean((2, 3))
        return self.backbone(self.normalise(pixels))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(pixels)
        return self.head(features), features


class DenseTiles(nn.Module):
    """Runs a two-class tile network fully convolutionally, giving a logit per map position.

    The image may be of any size. The head is linear, so a window's logit is the mean over its
    positions, and overlapping windows share all of their work.
    """

    def __init__(self, network: TileNetwork) -> None:
        super().__init__()
        self.network, side = network, network.info["tile_px"]
        with torch.no_grad():
            probe = torch.linspace(0, 255, side * side * 3).view(1, side, side, 3)
            feature_map = network.feature_map(probe)
            if feature_map.ndim != 4 or not network.features(probe).allclose(
                feature_map.mean((2, 3)), 1e-2, 1e-4
            ):
                raise CoverslipError(
                    f"{network.info['architecture']} does not end by averaging a feature map, so it"
                    " cannot give a heatmap. Choose a ResNet or similar network, or set its stride."
                )
        self.stride = 2 ** round(math.log2(side / feature_map.shape[-1]))

    def forward(self, pixels: Tensor) -> Tensor:
        weight, bias = (values[1:] - values[:1] for values in self.network.head.parameters())
        return nn.functional.conv2d(self.network.feature_map(pixels), weight[..., None, None], bias)
