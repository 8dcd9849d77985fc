"""Training the paper's networks on packed bags, and running them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.methods.multimodal_survival.inputs import Scaler, inner_folds
from coverslip.methods.multimodal_survival.settings import NETWORK_NEEDS, SLIDES, SurvivalSettings
from coverslip.methods.shared.augment import class_balanced_weights
from coverslip.nets.fusion import BINS, SurvivalNetwork, risk_of, survival_loss
from coverslip.nets.pooling import pack
from coverslip.nets.runtime import Runtime
from coverslip.nets.training import (
    Batch,
    Objective,
    from_arrays,
    on_device,
    seeded,
    to_arrays,
    train,
)
from coverslip.stats.ridge_cox import RiskSets
from coverslip.tasks.survival.columns import outcomes_of

_CHUNK = 8192  # tiles that go through the attention network at once


def _members(scaler: Scaler, settings: SurvivalSettings) -> nn.ModuleList:
    assert settings.network is not None
    width = len(scaler.arrays.get("bag_mean", ()))
    return nn.ModuleList(
        SurvivalNetwork(settings.network, width, len(scaler.genes), settings.dropout, settings.skip)
        for _ in range(settings.members)
    )


def _fit_member(
    network: SurvivalNetwork,
    data: Dataset,
    held: np.ndarray,
    settings: SurvivalSettings,
    context: FitContext,
) -> tuple[np.ndarray, np.ndarray]:
    """Train one network. Returns its validation patients' risks, and their mean pooled features."""
    scaler, (time, event) = Scaler(context.earlier["inputs"]), outcomes_of(data.units)
    patients, needs = data.units["patient"].to_numpy(), NETWORK_NEEDS[network.kind]
    training, validation = np.flatnonzero(~held), np.flatnonzero(held)
    edges = np.quantile(time[event & ~held], np.arange(1, BINS) / BINS)
    bins = np.searchsorted(edges, time, "right")
    omics = (
        scaler.omics(data.omics.loc[patients])
        if data.omics is not None
        else np.empty((len(time), 0), "f4")
    )

    def batch(rows: np.ndarray, rng: np.random.Generator) -> Batch:
        bags = [data.sample(p, settings.max_tiles, rng) for p in patients[rows] if SLIDES in needs]
        tiles, owner = pack(bags or [np.empty((0, 0))])
        tiles = torch.from_numpy(scaler.tiles(tiles.numpy())) if bags else tiles
        return tiles, owner, *(torch.from_numpy(values[rows]) for values in (omics, bins, event))

    def pooled(tiles: Tensor, owner: Tensor, count: int) -> Tensor:
        return (
            network.attention(tiles, owner, count) if SLIDES in needs else tiles.new_zeros(count, 0)
        )

    def loss(tiles: Tensor, owner: Tensor, genes: Tensor, when: Tensor, happened: Tensor) -> Tensor:
        logits = network(pooled(tiles, owner, len(genes)), genes)
        fit = survival_loss(
            logits, when, happened, settings.alpha, settings.censored_bin == "survived"
        )
        return fit + settings.l1 * network.sparsity()

    @torch.no_grad()
    def held_out() -> tuple[np.ndarray, np.ndarray]:
        risks, vectors = [], []
        for rows in np.array_split(validation, -(-len(validation) // settings.batch_size)):
            tiles, owner, genes, *_ = on_device(batch(rows, np.random.default_rng(0)))
            vectors.append(pooled(tiles, owner, len(rows)))
            risks.append(risk_of(network(vectors[-1], genes)))
        return torch.cat(risks).cpu().numpy(), torch.cat(vectors).mean(0).cpu().numpy()

    risks = RiskSets(time[validation], event[validation])
    objective = Objective(
        len(training),
        lambda indices, rng: batch(training[indices], rng),
        loss,
        lambda: risks.loss(held_out()[0].astype(float))[0],
        class_balanced_weights(2 * bins[training] + event[training]) if settings.balanced else None,
    )
    train(network, objective, settings, context.seed, context.on_epoch)
    return held_out()


def fit_networks(data: Dataset, settings: SurvivalSettings, context: FitContext) -> Part:
    """Train the ensemble. Each member's risks are standardised on its held-out inner fold."""
    inner_fold = inner_folds(data, context.seed)
    left_out = np.full(len(data.units), np.nan)
    moments = []
    mean_pooled = []
    with seeded(context.seed):
        members = _members(Scaler(context.earlier["inputs"]), settings)
        for k, member in enumerate(members):
            risk, pooled = _fit_member(member, data, inner_fold == k, settings, context.member(k))  # type: ignore[arg-type]
            moments.append((float(risk.mean()), float(risk.std()) + 1e-9))
            left_out[inner_fold == k] = (risk - moments[-1][0]) / moments[-1][1]
            mean_pooled.append(pooled)
    extra = {"left_out.network": left_out, "usual": np.array(mean_pooled)}
    return Part(to_arrays(members) | extra, {"moments": moments})


class _Chunk(nn.Module):
    """Gives each member's attention-pooled features and attention scores for a chunk of tiles."""

    def __init__(self, members: Sequence[SurvivalNetwork]) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(member.attention for member in members)

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        found = [attention.tiles(batch[0]) for attention in self.attentions]  # type: ignore[operator]
        pooled = [(scores.float().softmax(0) * hidden).sum(0) for hidden, scores in found]
        return torch.stack(pooled)[None], torch.stack([scores[:, 0] for _, scores in found])[None]


@dataclass
class Networks:
    """The trained ensemble of survival networks."""

    part: Part
    scaler: Scaler
    settings: SurvivalSettings

    def __post_init__(self) -> None:
        self.members, self.usual = _members(self.scaler, self.settings), self.part.arrays["usual"]
        from_arrays(self.members, {k: v for k, v in self.part.arrays.items() if k[0].isdigit()})
        self.members.requires_grad_(False)
        self.needs = NETWORK_NEEDS[str(self.settings.network)]

    @cached_property
    def _runtime(self) -> Runtime:
        example = np.zeros((3, len(self.scaler.arrays["bag_mean"])), "f4")
        return Runtime(_Chunk(list(self.members)), example, ragged=True)  # type: ignore[arg-type]

    def pool(self, bags: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each bag's pooled features (members, width), and its tiles' mean attention."""
        for bag in bags:
            chunks = (self.scaler.tiles(bag[at : at + _CHUNK]) for at in range(0, len(bag), _CHUNK))
            pooled, scores = zip(*self._runtime.stream(c.astype("f4") for c in chunks), strict=True)
            attention = torch.from_numpy(np.hstack(scores)).softmax(1).numpy()
            shares = np.add.reduceat(attention, range(0, len(bag), _CHUNK), axis=1)
            yield np.einsum("mc,cmw->mw", shares, np.array(pooled)), attention.mean(axis=0)

    def risk(self, pooled: Tensor, omics: Tensor) -> Tensor:
        """Average the members' standardised risks."""
        risks = [
            (risk_of(member(pooled[:, k] if SLIDES in self.needs else pooled, omics)) - mean)
            / spread
            for k, (member, (mean, spread)) in enumerate(
                zip(self.members, self.part.info["moments"], strict=True)
            )
        ]
        return torch.stack(risks).mean(0)
