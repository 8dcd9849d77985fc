"""The survival networks of Chen et al. 2022: attention MIL, omics, and their fusion."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from coverslip.nets.pooling import bag_softmax

Kind = Literal["amil", "snn", "fusion", "concat"]
BINS = 4
_PROJECTED, _WIDTH, _GATED = 512, 256, 32


class Drop(nn.Module):
    """Dropout from random bytes, which a CPU draws several times faster than `nn.Dropout`'s."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.level = round(256 * rate)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.level:
            return x
        words = torch.empty(x.numel() // 8 + 1, dtype=torch.int64, device=x.device).random_(
            -(2**63), None
        )
        kept = words.view(torch.uint8)[: x.numel()].view(x.shape) >= self.level
        return x * (kept.to(x.dtype) * (256 / (256 - self.level)))


def _dense(inputs: int, outputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), Drop(dropout))


class Attention(nn.Module):
    """Gated attention over packed bags (Ilse et al. 2018)."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.project, self.drop = _dense(width, _PROJECTED, dropout), Drop(dropout)
        self.gates, self.attend = nn.Linear(_PROJECTED, 2 * _WIDTH), nn.Linear(_WIDTH, 1)

    def tiles(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return each tile's projection and its attention score."""
        hidden = self.project(features)
        value, gate = self.gates(hidden).chunk(2, dim=-1)
        return hidden, self.attend(self.drop(value.tanh() * gate.sigmoid()))

    def forward(self, features: Tensor, bag: Tensor, bags: int) -> Tensor:
        hidden, scores = self.tiles(features)
        weighted = bag_softmax(scores, bag, bags) * hidden
        return weighted.new_zeros(bags, _PROJECTED).index_add(0, bag, weighted)


def _self_normalising(genes: int, blocks: int, dropout: float) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs in [genes] + [_WIDTH] * (blocks - 1):
        linear = nn.Linear(inputs, _WIDTH)
        nn.init.normal_(linear.weight, std=inputs**-0.5)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ELU(), nn.AlphaDropout(dropout)]
    return nn.Sequential(*layers)


class _Kronecker(nn.Module):
    """Gates each modality by both, and takes their outer product with a one appended to each."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.gates = nn.ModuleList(nn.Linear(2 * _WIDTH, _GATED) for _ in range(2))
        self.inner = nn.ModuleList(_dense(_WIDTH, _GATED, 0) for _ in range(2))
        self.outer = nn.ModuleList(_dense(_GATED, _GATED, dropout) for _ in range(2))
        self.drop = Drop(dropout)

    def forward(self, both: Tensor) -> Tensor:
        layers = zip(both.chunk(2, dim=1), self.gates, self.inner, self.outer, strict=True)
        slide, omics = (
            pad(outer(gate(both).sigmoid() * inner(own)), (0, 1), value=1)
            for own, gate, inner, outer in layers
        )
        return self.drop((slide[:, :, None] * omics[:, None]).flatten(1))


class SurvivalNetwork(nn.Module):
    """Predicts a hazard logit for each time bin from omics and a bag pooled by `attention`."""

    def __init__(self, kind: Kind, width: int, genes: int, dropout: float, skip: bool) -> None:
        super().__init__()
        self.kind, self.skip = kind, skip
        if kind != "snn":
            self.attention = Attention(width, dropout)
        if kind != "amil":
            self.omics = _self_normalising(genes, 4 if kind == "snn" else 2, dropout)
        if kind in ("fusion", "concat"):
            self.reduce = _dense(_PROJECTED, _WIDTH, dropout)
            self.fuse = _Kronecker(dropout) if kind == "fusion" else nn.Identity()
            self.first = _dense(
                (_GATED + 1) ** 2 if kind == "fusion" else 2 * _WIDTH, _WIDTH, dropout
            )
            self.second = _dense(_WIDTH * (1 + 2 * skip), _WIDTH, dropout)
        self.head = nn.Linear(_PROJECTED if kind == "amil" else _WIDTH, BINS)
        # A few hundred steps cannot undo a random function of thousands of genes.
        nn.init.zeros_(self.head.weight)
        if kind != "amil":
            self.omics[0].weight.data *= 0.1  # type: ignore[index]

    def forward(self, pooled: Tensor, omics: Tensor) -> Tensor:
        if self.kind in ("amil", "snn"):
            return self.head(pooled if self.kind == "amil" else self.omics(omics))
        both = torch.cat([self.reduce(pooled), self.omics(omics)], dim=1)
        fused = self.first(self.fuse(both))
        return self.head(self.second(torch.cat([fused, both], dim=1) if self.skip else fused))

    def sparsity(self) -> Tensor:
        """Return the L1 norm of the omics and fusion layers."""
        layers = [
            getattr(self, name)
            for name in ("omics", "fuse", "first", "second")
            if hasattr(self, name)
        ]
        norms = (torch.linalg.vector_norm(p, 1) for layer in layers for p in layer.parameters())
        return sum(norms, self.head.bias.new_zeros(()))


def risk_of(logits: Tensor) -> Tensor:
    """Return risk as minus the survival summed over the time bins. Higher is worse."""
    return -logsigmoid(-logits.float()).cumsum(1).exp().sum(1)


def survival_loss(
    logits: Tensor, bins: Tensor, event: Tensor, alpha: float, whole_bin: bool
) -> Tensor:
    """Return the discrete-time negative log-likelihood.

    `alpha` down-weights censored patients. Only with `whole_bin` do they count as surviving their
    last bin.
    """
    logits = logits.float()
    alive = pad(logsigmoid(-logits).cumsum(1), (1, 0))  # column k: survived the bins before k
    died = (alive[:, :-1] + logsigmoid(logits)).gather(1, bins[:, None])[:, 0]
    censored = alive.gather(1, bins[:, None] + whole_bin)[:, 0]
    return -torch.where(event, died, (1 - alpha) * censored).mean()
