"""One network of the ensemble."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from coverslip.core.errors import CoverslipError
from coverslip.nets.backbones import described
from coverslip.nets.pixels import Normalise
from coverslip.nets.pretrained import fetching, timm_network


def pool(logits: Tensor, scores: Tensor, pooling: str) -> Tensor:
    """Pool patches' logits (..., patches, classes) into their bag's."""
    return logits.amax(-2) if pooling == "max" else (scores.float().softmax(-2) * logits).sum(-2)


class Member(nn.Module):
    """Maps uint8 patches to each one's logits, attention score and features.

    The head is linear, so the mean of the logits is the logit of the mean features.
    """

    def __init__(self, source: str, pretrained: bool, info: Mapping[str, Any]) -> None:
        super().__init__()
        with fetching(source):
            self.resnet = timm_network(source, pretrained, num_classes=0)
        if not hasattr(self.resnet, "layer4"):
            raise CoverslipError(
                f"model.backbone: {source} is not a ResNet. Choose one, such as resnet18."
            )
        self.resnet.layer4, width = nn.Identity(), self.resnet.feature_info[3]["num_chs"]
        self.info, self._frozen = described(self.resnet) | dict(info), pretrained
        self.normalise = Normalise(self.info["mean"], self.info["std"])
        self.head = nn.Linear(width, info["classes"])
        self.attend = nn.Sequential(nn.Linear(width, 64), nn.Tanh(), nn.Linear(64, 1))
        nn.init.zeros_(self.attend[2].weight)  # type: ignore[arg-type]
        self.attend.requires_grad_(info["pooling"] == "attention")
        self.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> Member:
        """Keep pretrained batch norm frozen: statistics of so few patients would leak labels."""
        super().train(mode)
        self.resnet.train(mode and not self._frozen)
        return self

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.resnet(self.normalise(pixels)).float()
        with torch.autocast(pixels.device.type, enabled=False):  # the logit is a small difference
            return self.head(features), self.attend(features), features

    def contrast(self) -> tuple[Tensor, Tensor]:
        """Give the head's weight and bias for the last class minus the first."""
        return self.head.weight[-1] - self.head.weight[0], self.head.bias[-1] - self.head.bias[0]
