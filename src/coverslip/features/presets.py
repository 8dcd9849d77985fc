"""Encoders whose inputs and pooling are fixed by their publishers' instructions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import timm
import torch

from coverslip.features.recipe import TokenPooling


@dataclass(frozen=True)
class Preset:
    """Where an encoder's weights are, how to build it, and how to preprocess its input."""

    source: str
    pooling: TokenPooling = "model"
    options: Mapping[str, Any] = field(default_factory=dict)
    input_px: int = 224
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    without: str | None = None  # a last stage to cut off


PRESETS = {
    "resnet50-trunc": Preset("resnet50.tv_in1k", without="layer4"),
    "uni": Preset("MahmoodLab/UNI", "class", {"init_values": 1e-5, "dynamic_img_size": True}),
    "virchow2": Preset(
        "paige-ai/Virchow2",
        "class+mean",
        {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU},
    ),
    "h-optimus-0": Preset(
        "bioptimus/H-optimus-0",
        "class",
        {"init_values": 1e-5, "dynamic_img_size": False},
        mean=(0.707223, 0.578729, 0.703617),
        std=(0.211883, 0.230117, 0.177517),
    ),
    "phikon": Preset("owkin/phikon", "class"),
    "phikon-v2": Preset("owkin/phikon-v2", "class"),
}


def find_preset(name: str) -> Preset | None:
    """Find a preset by its name or hub repository, ignoring letter case."""
    by_source = {p.source.lower(): p for p in PRESETS.values() if "/" in p.source}
    return (PRESETS | by_source | {"h-optimus": PRESETS["h-optimus-0"]}).get(name.lower())
