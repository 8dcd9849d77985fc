"""Layer-wise relevance propagation through a ResNet, by Captum, with three rules.

Captum follows relevance only through modules, each used once. On a stock ResNet, whose sums are
plain `+`, it returns nonsense and no error. So the network is rebuilt here from its weights.
"""

import copy
from typing import Any

import torch
from captum.attr import LRP
from captum.attr._utils.custom_modules import Addition_Module
from captum.attr._utils.lrp_rules import Alpha1_Beta0_Rule, EpsilonRule
from torch import Tensor, nn

from coverslip.core.errors import CoverslipError

_DENSE_EPSILON = 1e-6


class _Rectify(nn.Module):
    """Unlike `nn.ReLU`, Captum treats this as a layer, whose relevance then passes unchanged."""

    def forward(self, x: Tensor) -> Tensor:
        return x.relu()


class _Affine(nn.Module):
    """Batch normalisation as `weight * x + bias`."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        scale = norm.weight.detach() / (norm.running_var + norm.eps).sqrt()
        self.weight = nn.Parameter(scale.view(-1, 1, 1), False)
        self.bias = nn.Parameter(
            (norm.bias.detach() - scale * norm.running_mean).view(-1, 1, 1), False
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * x + self.bias


class _AbsoluteRule(EpsilonRule):
    """The |z|-rule (Hui and Binder 2019): the input keeps |wx| / (|wx| + |b|) of the relevance."""

    def _manipulate_weights(self, module: Any, inputs: Any, outputs: Any) -> None:
        module.weight.data, module.bias.data = module.weight.data.abs(), module.bias.data.abs()
        module.activations[outputs.device] = tuple(
            x.abs() for x in module.activations[outputs.device]
        )


class _Block(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.main = nn.Sequential(
            block.conv1, _Affine(block.bn1), _Rectify(), block.conv2, _Affine(block.bn2)
        )
        shortcut = getattr(block, "downsample", None)
        self.shortcut = (
            nn.Sequential(*list(shortcut)[:-1], _Affine(shortcut[-1])) if shortcut else None
        )
        self.add, self.rectify = Addition_Module(), _Rectify()

    def forward(self, x: Tensor) -> Tensor:
        return self.rectify(self.add(self.main(x), self.shortcut(x) if self.shortcut else x))


class _Head(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(1))


class Relevance(nn.Module):
    """A timm ResNet of basic blocks, cut after its third stage, with one linear output.

    The α=1, β=0 rule clips products, where Captum clips weights. The two agree on inputs that are
    never negative, so the image goes in as its positive and its negative part.
    """

    def __init__(self, resnet: Any, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        resnet = copy.deepcopy(resnet).requires_grad_(False)
        stages: list[Any] = [getattr(resnet, f"layer{k}", ()) for k in (1, 2, 3)]
        first = getattr(resnet, "conv1", None)
        if not isinstance(first, nn.Conv2d) or any(
            type(b).__name__ != "BasicBlock" for s in stages for b in s
        ):
            raise CoverslipError("Relevance needs a backbone like resnet18 or resnet34.")
        first.weight = nn.Parameter(torch.cat([first.weight, -first.weight], 1), False)
        first.in_channels = 6
        head = _Head(len(weight), 1)
        head.weight, head.bias = (
            nn.Parameter(x.detach().clone(), False) for x in (weight[None], bias[None])
        )
        stem = [first, _Affine(resnet.bn1), _Rectify(), resnet.maxpool]
        blocks = [_Block(block) for stage in stages for block in stage]
        self.layers = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), head).eval()

    def forward(self, parts: Tensor) -> Tensor:
        return self.layers(parts)

    def attribute(self, image: Tensor) -> Tensor:
        """Return the relevance (n, height, width) of each pixel of normalised images."""
        for layer in (
            m for m in self.modules() if not list(m.children())
        ):  # Captum deletes rules after use
            rule = {nn.Conv2d: Alpha1_Beta0_Rule, _Affine: _AbsoluteRule}.get(
                type(layer), EpsilonRule
            )
            layer.rule = EpsilonRule(_DENSE_EPSILON) if isinstance(layer, _Head) else rule()
        parts = torch.cat([image.relu(), (-image).relu()], 1).requires_grad_()
        return LRP(self).attribute(parts, target=0).detach().sum(1)
