"""Which pixels of a tile drove its class, by Captum's Integrated Gradients."""

import cv2
import numpy as np
import torch
from captum.attr import IntegratedGradients

from coverslip.reports.overlays import side_by_side, tinted
from coverslip.reports.sections import Figure

_SHOWN_PX = 256


def attribution_figure(network: torch.nn.Module, tile: np.ndarray, name: str) -> Figure:
    """Show the tile beside the magnitude of its attributions."""
    device = next(network.parameters()).device
    blurred = cv2.GaussianBlur(tile, (0, 0), len(tile) / 8)
    image, baseline = (torch.tensor(x[None], device=device).float() for x in (tile, blurred))
    method = IntegratedGradients(lambda pixels: network(pixels)[0].log_softmax(dim=1))
    target = int(network(image)[0].argmax())
    found = method.attribute(image, baseline, target=target, n_steps=32, internal_batch_size=8)
    size = cv2.GaussianBlur(found[0].sum(-1).abs().float().cpu().numpy(), (0, 0), len(tile) / 48)
    tile, size = (cv2.resize(x, (_SHOWN_PX, _SHOWN_PX)) for x in (tile, size))
    return Figure(side_by_side([tile, tinted(tile, size / (size.max() + 1e-12))]), f"Tile {name}")
