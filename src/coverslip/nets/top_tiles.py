"""A network that scores a bag by its highest and lowest tiles, as WELDON (Durand et al. 2016)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, linear, normalize

from coverslip.nets.bag_summary import CHUNK, Standardise

TOP, _LARGE_BAG = 8, 200  # tiles at each end, and in all
_DAMPED, _MOST_VARIANCE = 64, 4.0  # how many directions, and the variance that they tend to


class TopTiles(nn.Module):
    """An ensemble of such networks, computed together.

    It sees each tile's difference from its bag's mean. So it cannot recognise a slide by its stain,
    and it learns what a model of the mean does not. The directions in which tiles differ most are
    damped, or the common kinds of tissue would drown a rare one.
    """

    directions: Tensor
    damping: Tensor

    def __init__(
        self, standardise: Standardise, columns: int, members: int, hidden: int, dropout: float
    ) -> None:
        super().__init__()
        self.standardise, self.dropout = standardise, dropout
        width = len(standardise.mean)
        self.register_buffer("directions", torch.zeros(width, min(width, _DAMPED)))
        self.register_buffer("damping", torch.zeros(min(width, _DAMPED)))
        self.project = nn.Linear(width, members * hidden)
        self.head = nn.Parameter(0.3 * torch.randn(members, hidden, columns) / hidden**0.5)
        self.bias = nn.Parameter(torch.zeros(members, columns))

    def _whiten(self, rows: Tensor) -> Tensor:
        return rows - (rows @ self.directions * self.damping) @ self.directions.T

    def _weight(self) -> Tensor:
        """Whiten the first layer, which is the same as whitening each tile, and cheaper."""
        return self._whiten(self.project.weight)

    @torch.no_grad()
    def start(self, centred: Tensor, contrasts: Tensor) -> None:
        """Fit the whitening to a sample of centred tiles, and aim some hidden units.

        `contrasts` (members, columns, width) is how the bags' means vary with each label. However
        few tiles cause that, it points towards them, so a quarter of the units start along it.
        """
        _, singular, directions = torch.svd_lowrank(centred, min(_DAMPED, *centred.shape))
        found, variances = len(singular), singular.square() / len(centred)
        self.directions[:, :found] = directions
        self.damping[:found] = 1 - (_MOST_VARIANCE / (variances + _MOST_VARIANCE)).sqrt()
        members, hidden, columns = self.head.shape
        units = torch.arange(hidden // 4)
        column, sign = units // 2 % columns, 1.0 - 2 * (units % 2)
        aims = normalize(self._whiten(contrasts), dim=-1)[:, column] * sign[:, None]
        self.project.weight.view(members, hidden, -1)[:, units] += aims
        self.head[:, units, column] = sign / hidden**0.5

    def _scores(self, hidden: Tensor) -> Tensor:
        """Turn hidden units into scores (tiles, members, columns)."""
        hidden = hidden.unflatten(1, self.head.shape[:2]).transpose(0, 1)
        return (hidden @ self.head).transpose(0, 1)

    def _pool(self, scores: Tensor, sizes: Tensor) -> Tensor:
        """Pool padded scores (bags, tiles, members, columns)."""
        padding = torch.arange(scores.shape[1], device=sizes.device) >= sizes[:, None]
        padding, top = padding[..., None, None], min(TOP, scores.shape[1])
        highest, lowest = (
            side.masked_fill(padding, -torch.inf).topk(top, dim=1).values
            for side in (scores, -scores)
        )
        # In a large bag weights fall with rank, so that one tile can decide. In a small one, whose
        # tiles are large regions, they are nearly even.
        ranks = torch.arange(1, top + 1, device=sizes.device)[:, None, None]
        weights = ~padding[:, :top] / ranks ** (sizes / _LARGE_BAG).clamp(max=1).view(-1, 1, 1, 1)
        ends = (highest - lowest).masked_fill(padding[:, :top], 0)
        return (ends * weights).sum(1) / weights.sum(1) + self.bias

    def packed(self, tiles: Tensor, bag: Tensor, place: Tensor, sizes: Tensor) -> Tensor:
        """Give logits (bags, members, columns) of centred tiles, each with its bag and place."""
        hidden = linear(tiles.float(), self._weight(), self.project.bias).relu_()
        if self.training:  # a bag's tiles all lose the same units
            kept = dropout(hidden.new_ones(len(sizes), hidden.shape[1]), self.dropout)
            hidden = hidden * kept[bag]
        scores = self._scores(hidden).float()
        padded = scores.new_zeros(len(sizes), int(sizes.max()), *scores.shape[1:])
        return self._pool(padded.index_put((bag, place), scores), sizes)

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Give one whole bag's logits (members, columns), and each of its tiles'."""
        weight = self._weight()
        projected = torch.cat([self.standardise(x) @ weight.T for x in batch[0].split(CHUNK)])
        scores = self._scores((projected - projected.mean(0) + self.project.bias).relu_())[None]
        size = torch.full((1,), scores.shape[1], device=scores.device)
        return self._pool(scores, size), scores + self.bias
