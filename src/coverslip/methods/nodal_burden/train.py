"""Training the three networks on masks, and setting the T/MLN cut-off."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.contract.patch_set import PatchSet
from coverslip.core.errors import CoverslipError
from coverslip.methods.nodal_burden.patches import MASK_SHRINK, UNKNOWN
from coverslip.methods.nodal_burden.settings import OVERVIEWS, TILES, NodalSettings
from coverslip.methods.nodal_burden.staging import burden, measure
from coverslip.methods.shared.augment import class_balanced_weights, dihedral, jitter_stain
from coverslip.methods.shared.holdout import train_val_split
from coverslip.methods.tile_label.settings import TileBackbone
from coverslip.nets.backbones import DenseTiles, TileNetwork
from coverslip.nets.schedule import PixelSchedule
from coverslip.nets.training import (
    Batch,
    Objective,
    in_batches,
    mean_loss,
    seeded,
    to_arrays,
    train,
)
from coverslip.nets.unet import UNet

_PAPER_CUTOFF = 0.45
_MUST_SEE_UM2 = 50**2  # the screen's threshold lets through every validation tile with this much
_HIGHEST_SCREEN = 0.1
_VALIDATED_PX = 4_000_000


@dataclass(frozen=True)
class _Masked:
    """Patches whose pixels are made `shrink` times smaller, or cropped to `crop_px`."""

    patches: PatchSet
    shrink: int = 1
    crop_px: int | None = None

    def pair(
        self, row: int, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        pixels, mask = self.patches[row], self.patches.label_of_patch("mask", row)
        pixels = cv2.resize(pixels, (len(pixels) // self.shrink,) * 2, interpolation=cv2.INTER_AREA)
        if rng is None:
            return pixels, mask
        if self.crop_px:
            y, x = rng.integers(len(mask) - self.crop_px + 1, size=2)
            pixels, mask = (
                each[y : y + self.crop_px, x : x + self.crop_px] for each in (pixels, mask)
            )
        turn = int(rng.integers(8))
        return dihedral(pixels, turn), dihedral(mask, turn)

    def marked(self) -> np.ndarray:
        """Count the marked pixels of each mask."""
        masks = (self.patches.label_of_patch("mask", row) for row in range(len(self.patches)))
        return np.array([((mask > 0) & (mask != UNKNOWN)).sum() for mask in masks])


def _fit_masks(
    network: nn.Module,
    source: _Masked,
    loss: Callable[[Tensor, Tensor], Tensor],
    settings: PixelSchedule,
    context: FitContext,
) -> np.ndarray:
    """Train with marked and unmarked patches drawn equally. Returns the validation patches."""
    marked = (source.marked() > 0).astype(int)
    if not marked.any():
        raise CoverslipError("No training patient has tumour outlined within a node. Outline some.")
    most = max(8, _VALIDATED_PX // len(source.pair(0)[0]) ** 2) * (
        1 if settings.epoch_tiles else 16
    )
    training, validation = train_val_split(source.patches.patients, marked, context.seed, most)

    def batch(rows: np.ndarray, rng: np.random.Generator | None = None) -> Batch:
        pixels, masks = zip(*(source.pair(row, rng) for row in rows), strict=True)
        shown = [jitter_stain(tile, rng, settings.stain_jitter) if rng else tile for tile in pixels]
        return torch.from_numpy(np.stack(shown)), torch.from_numpy(np.stack(masks))

    def batch_loss(pixels: Tensor, masks: Tensor) -> Tensor:
        return loss(network(pixels).float(), masks[:, None])

    val_batches = np.array_split(validation, -(-len(validation) // settings.batch_size))
    objective = Objective(
        len(training),
        lambda indices, rng: batch(training[indices], rng),
        batch_loss,
        lambda: mean_loss(batch_loss, map(batch, val_batches)),
        class_balanced_weights(marked[training]),
    )
    train(network, objective, settings, context.seed, context.on_epoch)
    return validation


def _masked_cross_entropy(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    each = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return (each * weight).sum() / (weight.sum() + 1e-6)


def _node_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Compute the node and core loss. Rims weigh more, since they alone separate two nodes."""
    target = torch.cat([masks >= 1, masks == 2], dim=1).float()
    near_rim = functional.max_pool2d((masks == 1).float(), 5, 1, 2)
    return _masked_cross_entropy(logits, target, (masks != UNKNOWN) * (1 + 4 * near_rim))


def _tumour_loss(logits: Tensor, masks: Tensor, any_tumour: bool = False) -> Tensor:
    """Compute the loss against each place's share of tumour, or whether it has any."""
    tumour, known = (
        functional.adaptive_avg_pool2d(x.float(), logits.shape[-1])
        for x in (masks == 1, masks != UNKNOWN)
    )
    return _masked_cross_entropy(
        logits, (tumour > 0).float() if any_tumour else tumour / known.clamp(min=1e-6), known
    )


def _fit_nodes(data: Dataset, settings: NodalSettings, context: FitContext) -> Part:
    with seeded(context.seed):
        network = UNet(settings.nodes.width, 2)
        source = _Masked(data.patch_set(OVERVIEWS), 1, settings.nodes.crop_px)
        _fit_masks(network, source, _node_loss, settings.nodes, context)
    return Part(to_arrays(network), {"width": settings.nodes.width, "mpp": settings.nodes.mpp})


def _dense(data: Dataset, settings: TileBackbone, shrink: int) -> DenseTiles:
    tiling = data.tiling
    info = {"tile_px": tiling.tile_px // shrink, "classes": 2, "stride": settings.stride}
    info |= {"mpp": tiling.mpp * shrink, "scaling": [1, 0, 0], "dense": True}  # type: ignore[dict-item]
    return DenseTiles(TileNetwork(settings.backbone, settings.pretrained, info))


def _fit_tumour(data: Dataset, settings: NodalSettings, context: FitContext) -> Part:
    with seeded(context.seed):
        dense = _dense(data, settings.tumour, 1)
        _fit_masks(dense, _Masked(data.patch_set(TILES)), _tumour_loss, settings.tumour, context)
    return Part(to_arrays(dense.network), dense.network.info)


def _fit_screen(data: Dataset, settings: NodalSettings, context: FitContext) -> Part:
    """Train the screen. A poor one gets a low threshold, so it costs time rather than deposits."""
    source = _Masked(data.patch_set(TILES), settings.screen.shrink)
    with seeded(context.seed):
        dense = _dense(data, settings.screen, settings.screen.shrink)
        rows = _fit_masks(
            dense, source, partial(_tumour_loss, any_tumour=True), settings.screen, context
        )
    rows = rows[source.marked()[rows] * (MASK_SHRINK * data.tiling.mpp) ** 2 >= _MUST_SEE_UM2]
    threshold = 0.0
    if len(rows):
        peaks = in_batches(dense, (source.pair(row)[0] for row in rows), settings.screen.batch_size)
        threshold = min(_HIGHEST_SCREEN, float(peaks.flatten(1).amax(1).sigmoid().min()) / 2)
    return Part(to_arrays(dense.network), dense.network.info | {"threshold": threshold})


def _fit_cutoff(data: Dataset, settings: NodalSettings, context: FitContext) -> Part:
    """Set the cut-off to the median outlined T/MLN of the node-positive training patients."""
    found: dict[str, list[pd.DataFrame]] = {}
    for slide in data.slides:
        if (shapes := slide.annotations()) is not None:
            mpp = data.slide_input(slide).plan.slide_mpp
            found.setdefault(slide.patient, []).append(measure(shapes, mpp, settings))
    ratios = pd.Series(
        [burden(pd.concat(nodes, ignore_index=True))["t_mln"] for nodes in found.values()]
    ).dropna()
    median = float(ratios.median()) if len(ratios) else _PAPER_CUTOFF
    return Part({}, {"cutoff": settings.cutoff or round(median, 4), "patients": len(ratios)})


FIT_PART = {
    "nodes": _fit_nodes,
    "tumour": _fit_tumour,
    "screen": _fit_screen,
    "cutoff": _fit_cutoff,
}
