"""Tile encoders: any timm or Transformers vision network, behind one interface."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from coverslip.core.errors import CoverslipError, suggest
from coverslip.features import int8
from coverslip.features.presets import PRESETS, Preset, find_preset
from coverslip.features.recipe import EncoderRecipe, EncoderSettings, TokenPooling
from coverslip.nets.pixels import Normalise
from coverslip.nets.pretrained import fetching, is_timm, timm_network, weights_digest
from coverslip.nets.runtime import Runtime


class _Pooled(nn.Module):
    """A backbone that gives one vector for each tile."""

    def __init__(self, backbone: Any, pooling: TokenPooling, from_timm: bool) -> None:
        super().__init__()
        self.backbone, self.pooling, self.from_timm = backbone, pooling, from_timm

    def forward(self, x: Tensor) -> Tensor:
        if self.pooling == "model":
            return self.backbone(x)
        if self.from_timm:
            tokens = self.backbone.forward_features(x)
        else:
            tokens = self.backbone(pixel_values=x).last_hidden_state
        if self.pooling == "mean":
            return tokens.mean((2, 3)) if tokens.ndim == 4 else tokens.mean(1)
        if self.pooling == "class":
            return tokens[:, 0]
        patches = tokens[:, self.backbone.num_prefix_tokens :]  # after class and register tokens
        return torch.cat([tokens[:, 0], patches.mean(1)], dim=1)


def _from_timm(source: str, preset: Preset | None) -> tuple[Any, Preset]:
    backbone = timm_network(source, num_classes=0, **(preset.options if preset else {}))
    if preset is None:
        cfg = backbone.pretrained_cfg
        preset = Preset(source, input_px=cfg["input_size"][-1], mean=cfg["mean"], std=cfg["std"])
    if preset.without:
        setattr(backbone, preset.without, nn.Identity())
    return backbone, preset


def _from_transformers(source: str, preset: Preset | None) -> tuple[Any, Preset]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, loaded = transformers.AutoModel.from_pretrained(
        source, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
    )
    backbone = getattr(model, "vision_model", model)
    if backbone.main_input_name != "pixel_values":
        raise CoverslipError(f"{source} does not take images. Name a vision model.")
    if absent := [key for key in loaded["missing_keys"] if "pooler." not in key]:
        raise CoverslipError(f"{source} lacks weights for {absent[0]}, which would be random.")
    if any("pooler." in key for key in loaded["missing_keys"]):
        backbone.pooler = None  # unused, and its random values would change the weights' hash
    if hasattr(backbone.config, "mask_ratio"):
        backbone.config.mask_ratio = 0.0
    if preset is None:
        processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
        size = dict(getattr(processor, "crop_size", None) or processor.size)
        names = " ".join(backbone.state_dict())
        preset = Preset(
            source,
            "class" if "cls_token" in names or "class_embedding" in names else "mean",
            input_px=size.get("height") or size["shortest_edge"],
            mean=tuple(processor.image_mean),
            std=tuple(processor.image_std),
        )
    return backbone, preset


class Encoder:
    """A loaded encoder and its recipe. `folder` is where its weights lie, unless on the hub."""

    def __init__(self, settings: EncoderSettings) -> None:
        known = find_preset(settings.name)
        source = settings.weights or (known.source if known else settings.name)
        self.folder = Path(source) if Path(source).is_dir() else None
        if settings.weights and self.folder is None:
            raise CoverslipError(f"The weights folder {settings.weights} does not exist.")
        if not known and not self.folder and (near := get_close_matches(source, PRESETS, 1, 0.9)):
            raise CoverslipError(f"There is no encoder '{source}'. {suggest(source, near)}")
        with fetching(source):
            from_timm = is_timm(source)
            backbone, preset = (_from_timm if from_timm else _from_transformers)(source, known)
        preset = replace(preset, input_px=settings.input_px or preset.input_px)
        self.network = nn.Sequential(
            Normalise(preset.mean, preset.std), _Pooled(backbone, preset.pooling, from_timm)
        ).eval()
        self.recipe = EncoderRecipe(
            name=Path(settings.name).name if Path(settings.name).is_dir() else settings.name,
            weights_hash=weights_digest(backbone),
            input_px=preset.input_px,
            mean=preset.mean,
            std=preset.std,
            pooling=preset.pooling,
            precision=settings.precision,
            calibration=int8.CALIBRATION if settings.precision == "int8" else None,
        )
        self._example = np.zeros((preset.input_px, preset.input_px, 3), np.uint8)
        try:
            with torch.no_grad():
                self.width: int = self.network(torch.from_numpy(self._example[None])).shape[1]
        except (AssertionError, ValueError, RuntimeError) as error:
            raise CoverslipError(
                f"{settings.name} cannot take tiles of {preset.input_px} pixels ({error})."
                " Leave input_px out."
            ) from None

    @cached_property
    def _runtime(self) -> Runtime:
        tiles = int8.calibration_tiles(len(self._example)) if self.recipe.calibration else None
        return Runtime(self.network, self._example, calibration=tiles)

    def encode(self, tiles: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the features of each RGB tile of `recipe.input_px` pixels."""
        return (features for (features,) in self._runtime.stream(tiles))
