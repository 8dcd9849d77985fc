"""Everything that decides a tile's features. Importing it loads no network library."""

from typing import Any, Literal

from pydantic import Field

from coverslip.core.hashing import digest
from coverslip.core.settings import Settings
from coverslip.slides.settings import TILING_VERSION, Tiling

Precision = Literal["fp32", "int8"]
TokenPooling = Literal["model", "class", "class+mean", "mean"]


class EncoderSettings(Settings):
    """Which encoder to use."""

    name: str = Field("resnet50-trunc", description="a preset, a timm or hub name, or a folder")
    weights: str | None = Field(None, description="a folder with a copy of a preset's weights")
    precision: Precision = "fp32"
    input_px: int | None = Field(None, ge=32, le=2048, description="default: the encoder's own")


class EncoderRecipe(Settings):
    """An encoder as it was loaded."""

    name: str
    weights_hash: str
    input_px: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    pooling: TokenPooling
    precision: Precision
    calibration: str | None = Field(None, description="the tiles that set int8 ranges")


class Recipe(Settings):
    """From a slide to tiles and, where there is an encoder, to features."""

    tiling_version: int = TILING_VERSION
    tiling: Tiling
    encoder: EncoderRecipe | None = None

    def identity(self) -> dict[str, Any]:
        """The values that matter. An encoder is known by its weights, not by its name or place."""
        encoder = self.encoder.to_json() if self.encoder else {}
        return {
            "tiling_version": self.tiling_version,
            **self.tiling.model_dump(exclude_none=True),
            **{key: value for key, value in encoder.items() if key != "name"},
        }

    def key(self, slide_digest: str, mpp: float | None, fallback_mpp: float | None) -> str:
        """The name under which one slide's result is kept."""
        return digest([slide_digest, mpp, fallback_mpp, self.identity()])


def mismatch(wanted: Recipe | None, found: Recipe | None) -> str:
    """How features made by `found` differ from `wanted`; empty if they do not."""
    if wanted is None and found is None:
        return ""
    if wanted is None or found is None:
        makers = ["another tool" if recipe is None else "Coverslip" for recipe in (found, wanted)]
        return f"made by {makers[0]}, not by {makers[1]}"
    ours, theirs = wanted.identity(), found.identity()
    return "; ".join(
        f"{key} is {theirs.get(key)}, not {ours.get(key)}"
        for key in ours | theirs
        if theirs.get(key) != ours.get(key) and key != "max_damaged"
    )
