"""Tile encoders: any timm or Transformers vision network, behind one interface."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from coverslip.core.errors import CoverslipError, format_list, suggest
from coverslip.core.progress import log
from coverslip.features import int8
from coverslip.features.encoder_loading import Backbone, load_backbone
from coverslip.features.presets import Preset, find_preset, preset_name, presets, require_buildable
from coverslip.features.recipe import EncoderRecipe, EncoderSettings
from coverslip.nets.pixels import Normalise
from coverslip.nets.pretrained import weights_digest
from coverslip.nets.runtime import Runtime

# A recipe from 0.3.0 holds no preset. These were the only ones then; other names had none.
_FIRST_PRESETS = ("resnet50-trunc", "uni", "virchow2", "h-optimus-0", "phikon", "phikon-v2")


class _Pooled(nn.Module):
    """A backbone that gives one vector for each tile."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone, self.leading = backbone.network, backbone.leading_tokens
        self.pooling, self.has_head = backbone.preset.pooling, bool(backbone.preset.head)
        self.from_timm = hasattr(backbone.network, "forward_features")
        possible = ["model"] if self.from_timm else ["mean"]
        possible += ["class", "class+mean", "mean"] if self.leading else []
        if self.pooling not in possible:
            raise CoverslipError(
                f"This network cannot take `pooling: {self.pooling}`. Give one of"
                f" {format_list(dict.fromkeys(possible))}."
            )

    def forward(self, x: Tensor) -> Tensor:
        if self.pooling == "model":
            return self.backbone(x)
        if self.from_timm:
            tokens = self.backbone.forward_features(x)
        else:
            tokens = self.backbone(pixel_values=x).last_hidden_state
        if self.pooling == "mean":
            return tokens.mean((2, 3)) if tokens.ndim == 4 else tokens[:, self.leading :].mean(1)
        token = self.backbone.head(tokens[:, 0]) if self.has_head else tokens[:, 0]
        if self.pooling == "class":
            return token
        return torch.cat([token, tokens[:, self.leading :].mean(1)], dim=1)


def _source(settings: EncoderSettings, preset: Preset) -> str:
    """Say where the weights are: a folder, a hub repository or a timm name."""
    name, weights = settings.name, settings.weights
    if weights and not Path(weights).is_dir():
        raise CoverslipError(
            f"The weights folder {weights} "
            + ("is a file. Give its folder." if Path(weights).exists() else "does not exist.")
        )
    if preset.repository:
        return weights or preset.repository
    if not Path(name).is_dir():
        if not preset.architecture:
            require_buildable(name)
        if not weights and (near := get_close_matches(name, presets(), 1, 0.9)):
            raise CoverslipError(f"There is no encoder '{name}'. {suggest(name, near)}")
    elif not preset.mean and (like := _preset_like(Path(name))):
        log.warning(
            "The folder %s is read by its own configuration, which may be wrong. If it holds %s,"
            " give that as the encoder's name, and the folder as its weights.",
            name,
            like,
        )
    return weights or name


def _preset_like(folder: Path) -> str | None:
    """Find a preset that a folder is named after, as a clone of its repository would be."""
    clones = {Path(str(own.repository)).name.lower(): key for key, own in presets().items()}
    return preset_name(folder.name) or clones.get(folder.name.lower())


def _own_options(settings: EncoderSettings) -> dict[str, Any] | None:
    """Give what the user changed in the network, which the hash of its weights may not show."""
    published, used = (
        (own.options or {}) | own.model_dump(include={"architecture", "without"})
        for own in (find_preset(settings.name) or Preset(), settings.preset())
    )
    return {key: value for key, value in used.items() if published.get(key) != value} or None


class Encoder:
    """A loaded encoder. `recipe` identifies it, and `width` counts a tile's features."""

    def __init__(self, settings: EncoderSettings) -> None:
        source = _source(settings, settings.preset())
        backbone = load_backbone(source, settings.preset())
        if backbone.unused:
            raise CoverslipError(
                f"{source} has weights that this network has no place for:"
                f" {format_list(backbone.unused, 3)}. Name the right preset, or give the encoder's"
                " `architecture` and `options`."
            )
        self._assemble(
            backbone,
            name=Path(settings.name).name if Path(settings.name).is_dir() else settings.name,
            precision=settings.precision,
            options=_own_options(settings),
        )

    @classmethod
    def restore(cls, recipe: EncoderRecipe, folder: Path | None = None) -> Self:
        """Load an encoder as its recipe says, whatever today's preset of that name does.

        `folder` holds its weights, if they are not to be downloaded.
        """
        preset = recipe.preset
        if preset is None:
            name = preset_name(recipe.name) or ""
            fed = Preset(**recipe.model_dump(include={"input_px", "mean", "std", "pooling"}))
            preset = presets()[name].updated(fed) if name in _FIRST_PRESETS else fed
        encoder = cls.__new__(cls)
        encoder._assemble(
            load_backbone(str(folder or preset.repository or recipe.name), preset),
            **recipe.model_dump(include={"name", "precision", "options"}),
        )
        return encoder

    def _assemble(self, backbone: Backbone, **identity: Any) -> None:
        preset = backbone.preset
        self.recipe = recipe = EncoderRecipe(
            **identity,
            **preset.model_dump(include={"input_px", "mean", "std", "pooling"}),
            weights_hash=weights_digest(backbone.network),
            calibration=int8.CALIBRATION if identity["precision"] == "int8" else None,
            crop=None if preset.crop == 1 else preset.crop,
            preset=preset,
        )
        self.network = nn.Sequential(Normalise(recipe.mean, recipe.std), _Pooled(backbone)).eval()
        self._example = np.zeros((recipe.input_px, recipe.input_px, 3), np.uint8)
        try:
            with torch.no_grad():
                _, self.width = self.network(torch.from_numpy(self._example[None])).shape
        except (AssertionError, ValueError, RuntimeError) as error:
            raise CoverslipError(
                f"{recipe.name} cannot turn tiles of {recipe.input_px} pixels into vectors"
                f" ({error}). Leave input_px out, or check the pooling."
            ) from None

    @cached_property
    def _runtime(self) -> Runtime:
        tiles = int8.calibration_tiles(len(self._example)) if self.recipe.calibration else None
        return Runtime(self.network, self._example, calibration=tiles)

    def encode(self, tiles: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the features of each RGB tile of `recipe.read_px` pixels."""
        if self.recipe.crop:
            margin = (self.recipe.read_px - self.recipe.input_px) // 2
            centre = slice(margin, margin + self.recipe.input_px)
            tiles = (tile[centre, centre].copy() for tile in tiles)
        return (features for (features,) in self._runtime.stream(tiles))
