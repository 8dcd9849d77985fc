"""Small networks that some pretrained encoders apply to their class token.

Each takes its sizes from the weights that it is about to load.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


def _two_layers(weights: Mapping[str, Tensor], name: str) -> nn.Sequential:
    first, last = (nn.Linear(*weights[f"head.{name}.{k}.weight"].shape[::-1]) for k in (0, 2))
    return nn.Sequential(first, nn.GELU(), last)


class Projection(nn.Module):
    """Projects onto the unit sphere that a vision-language model shares with its text."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.layers = _two_layers(weights, "layers")

    def forward(self, token: Tensor) -> Tensor:
        return nn.functional.normalize(self.layers(token), dim=1)


class Refinement(nn.Module):
    """Adds a shift and a mixture of low-rank maps to the token. The token itself sets both."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.empty(weights["head.down"].shape))  # (maps, width, rank)
        self.up = nn.Parameter(torch.empty_like(self.down))
        self.mix, self.shift = _two_layers(weights, "mix"), _two_layers(weights, "shift")

    def forward(self, token: Tensor) -> Tensor:
        codes = (token @ self.down) * self.mix(token).T[..., None]  # (maps, tiles, rank)
        return token + self.shift(token) + (codes @ self.up.transpose(1, 2)).sum(0)


HEADS = {"projection": Projection, "refinement": Refinement}
