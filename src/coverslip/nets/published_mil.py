"""ABMIL, CLAM, DSMIL and TransMIL from torchmil, behind one interface.

Each of torchmil's networks gives one logit, so there is one for each member and column.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from coverslip.nets.bag_summary import Standardise

_LANDMARKS = 32  # of TransMIL's Nyström attention, whose cost grows with their cube
_CLAM_INSTANCE_WEIGHT = 0.3 / 0.7  # against the bag's loss, as in Lu et al. 2021


class _InstanceLoss(nn.Module):
    """CLAM's cross-entropy option. torchmil 1.0.2's SVM loss fails once a margin grows large."""

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(logits, targets[:, 0].long())


def _network(name: str, width: int, hidden: int, dropout: float) -> nn.Module:
    from torchmil import models

    projection = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(dropout))
    common = {"in_shape": (width,), "att_dim": hidden, "feat_ext": projection}
    if name == "transmil":
        return models.TransMIL(n_heads=4, n_landmarks=_LANDMARKS, **common)
    if name == "dsmil":
        return models.DSMIL(**common)
    if name == "abmil":
        return models.ABMIL(gated=True, **common)
    clam = models.CLAM_SB(gated=True, **common)
    clam.inst_loss_fn = _InstanceLoss()
    return clam


class PublishedMil(nn.Module):
    """An ensemble of one published architecture. `networks[member][column]` is one network."""

    def __init__(
        self,
        name: str,
        standardise: Standardise,
        columns: int,
        members: int,
        hidden: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.name, self.standardise, width = name, standardise, len(standardise.mean)
        self.networks: Any = nn.ModuleList(
            nn.ModuleList(_network(name, width, hidden, dropout) for _ in range(columns))
            for _ in range(members)
        )

    def loss(
        self, network: Any, tiles: Tensor, mask: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Give one network's logits and its own mean loss, on standardised and padded bags.

        Padding must repeat a bag's own tiles, since DSMIL takes its maximum over it too.
        """
        if self.name == "transmil":  # it takes no mask, so each bag goes by itself
            logits = torch.cat([network(x[None, own]) for x, own in zip(tiles, mask, strict=True)])
            return logits, network.criterion(logits.float(), labels)
        if self.name == "clam":  # its instance loss needs a class, and is a sum over bags
            logits, attention, hidden = network(tiles, mask, return_att=True, return_emb=True)
            instances = network.compute_inst_loss(attention, hidden, labels > 0.5, mask)
            bags = network.criterion(logits.float(), labels)
            return logits, bags + _CLAM_INSTANCE_WEIGHT * instances / len(labels)
        logits, losses = network.compute_loss(labels, tiles, mask)
        return logits, torch.stack(list(losses.values())).sum()

    def attention(self, network: Any, tiles: Tensor) -> Tensor | None:
        """Give the weights of one standardised bag's tiles. TransMIL's would need tiles² memory."""
        if self.name == "transmil":
            return None
        weights = network(tiles[None], return_att=True)[1].flatten()
        return weights if self.name == "dsmil" else weights.softmax(0)

    def forward(self, batch: Tensor) -> Tensor:
        """Give one whole bag's logits (members, columns)."""
        tiles = self.standardise(batch)
        logits = [n.predict(tiles, return_inst_pred=False) for own in self.networks for n in own]
        return torch.cat(logits).view(1, len(self.networks), -1)
