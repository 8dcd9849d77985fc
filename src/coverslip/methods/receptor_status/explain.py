"""Heatmaps of patches, by LRP and by SmoothGrad. Positive values speak for the last class."""

from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np
import torch
from captum.attr import NoiseTunnel, Saliency
from torch import Tensor

from coverslip.contract.slide_input import SlideInput
from coverslip.core.errors import CoverslipError
from coverslip.core.progress import progress
from coverslip.methods.receptor_status.member import Member
from coverslip.nets.relevance import Relevance
from coverslip.nets.training import seeded
from coverslip.reports.overlays import gallery, side_by_side, signed
from coverslip.reports.sections import Figure
from coverslip.slides.source import Box

_COPIES, _NOISE = 50, 0.15  # of the pixels' range
_BATCH, _SHOWN, _SHOWN_PX = 32, 3, 150
MAX_REGION_PX = 1024


def _in_batches(member: Member, tiles: np.ndarray, work: Callable[[Tensor], Tensor]) -> np.ndarray:
    device, chunks = member.head.weight.device, range(0, len(tiles), _BATCH)
    batches = (
        torch.tensor(tiles[at : at + _BATCH], device=device).float()
        for at in progress(chunks, "Explaining")
    )
    return np.concatenate([work(batch).detach().cpu().numpy() for batch in batches])


def _contrast(member: Member, pixels: Tensor) -> Tensor:
    logits = member(pixels)[0]
    return logits[:, -1] - logits[:, 0]


@torch.no_grad()
def contrast(member: Member, tiles: np.ndarray) -> np.ndarray:
    """Compute the last class's logit minus the first's, which is what the heatmaps explain."""
    return _in_batches(member, tiles, lambda pixels: _contrast(member, pixels))


def lrp(member: Member, tiles: np.ndarray) -> np.ndarray:
    """Compute each pixel's relevance (tiles, side, side) by layer-wise relevance propagation."""
    network = Relevance(member.resnet, *member.contrast())
    return _in_batches(member, tiles, lambda pixels: network.attribute(member.normalise(pixels)))


def smoothgrad(member: Member, tiles: np.ndarray) -> np.ndarray:
    """Compute SmoothGrad: the mean gradient over noisy copies, summed over colours."""
    method = NoiseTunnel(Saliency(lambda pixels: _contrast(member, pixels)))
    options = {
        "nt_samples": _COPIES,
        "nt_samples_batch_size": 5,
        "stdevs": _NOISE * 255,
        "abs": False,
    }
    with seeded(0):
        return _in_batches(
            member, tiles, lambda x: method.attribute(x.requires_grad_(), **options).sum(-1)
        )


def _heatmaps(members: Iterable[Any], tiles: np.ndarray) -> list[np.ndarray]:
    """Give the tiles, and the members' mean LRP and SmoothGrad maps in colour."""
    maps = [
        np.mean([method(member, tiles) for member in members], axis=0)
        for method in (lrp, smoothgrad)
    ]
    smooth = [np.array([cv2.GaussianBlur(each, (0, 0), 1) for each in stack]) for stack in maps]
    return [tiles, *map(signed, smooth)]


def extreme_patches(members: Iterable[Any], patches: np.ndarray, scores: np.ndarray) -> Figure:
    """Show a patient's highest- and lowest-scoring patches, with their heatmaps."""
    order = np.argsort(-scores)
    rows = _heatmaps(members, np.array([patches[k] for k in (*order[:_SHOWN], *order[-_SHOWN:])]))
    return Figure(gallery(rows, _SHOWN_PX), "Patches, LRP and SmoothGrad")


def region_figure(members: Iterable[Any], slide: SlideInput, region: Box) -> Figure:
    """Show a region beside its heatmaps, which are computed patch by patch."""
    size0, side = slide.plan.size0, slide.tile_px
    across, down = (-(-length // size0) for length in region[2:])
    if max(across, down) * side > MAX_REGION_PX:
        raise CoverslipError(
            f"A region is at most {MAX_REGION_PX // side * size0} pixels a side on this"
            " slide. Choose a smaller one."
        )
    corners = np.indices((down, across)).reshape(2, -1).T[:, ::-1] * size0 + region[:2]
    tiles = np.full((len(corners), side, side, 3), 255, np.uint8)
    kept, pixels = slide.read_tiles(corners, size0, side)
    tiles[kept] = pixels
    panels = [
        stack.reshape(down, across, side, side, 3).swapaxes(1, 2).reshape(down * side, -1, 3)
        for stack in _heatmaps(members, tiles)
    ]
    return Figure(side_by_side(panels), "Tissue, LRP and SmoothGrad")
