"""Everything that decides a tile's features. Importing it loads no network library."""

from typing import Any, Literal

from pydantic import Field

from coverslip.core.hashing import digest
from coverslip.core.settings import Settings
from coverslip.slides.settings import TILING_VERSION, Tiling

Precision = Literal["fp32", "int8"]
TokenPooling = Literal["model", "class", "class+mean", "mean"]


class EncoderSettings(Settings):
    """Which tile encoder to use, and how to run it.

    Attributes:
        name: A preset such as `uni`, a timm or Hugging Face name, or a folder.
        weights: A folder with a local copy of a preset's weights.
        precision: `fp32`, or `int8` to run quantised on the CPU.
        input_px: The side in pixels that tiles are resized to. By default, the encoder's own.

    Example:
        >>> EncoderSettings(name="phikon", precision="int8").precision
        'int8'
    """

    name: str = Field("resnet50-trunc", description="a preset, a timm or hub name, or a folder")
    weights: str | None = Field(None, description="a folder with a copy of a preset's weights")
    precision: Precision = "fp32"
    input_px: int | None = Field(None, ge=32, le=2048, description="default: the encoder's own")


class EncoderRecipe(Settings):
    """A loaded encoder's identity: its weights' hash, preprocessing, pooling and precision."""

    name: str
    weights_hash: str
    input_px: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    pooling: TokenPooling
    precision: Precision
    calibration: str | None = Field(None, description="the tiles that set int8 ranges")


class Recipe(Settings):
    """The settings that turn a slide into tiles and, if there is an encoder, into features."""

    tiling_version: int = TILING_VERSION
    tiling: Tiling
    encoder: EncoderRecipe | None = None

    def identity(self) -> dict[str, Any]:
        """Return the values that decide features. Weights, not a name, identify an encoder."""
        encoder = self.encoder.to_json() if self.encoder else {}
        later = {"keep", "max_lost"} if self.tiling_version == 1 else set()
        return {
            "tiling_version": self.tiling_version,
            **self.tiling.model_dump(mode="json", exclude_none=True, exclude=later),
            **{key: value for key, value in encoder.items() if key != "name"},
        }

    def upgraded(self) -> Recipe:
        """Return the same settings with this release's tiling."""
        return self.model_copy(update={"tiling_version": TILING_VERSION})

    def key(self, slide_digest: str, mpp: float | None, fallback_mpp: float | None) -> str:
        """Return the key under which one slide's result is stored."""
        return digest([slide_digest, mpp, fallback_mpp, self.identity()])


def mismatch(wanted: Recipe | None, found: Recipe | None) -> str:
    """Describe how the recipe `found` differs from `wanted`; empty if it does not."""
    if wanted is None and found is None:
        return ""
    if wanted is None or found is None:
        makers = ["another tool" if recipe is None else "Coverslip" for recipe in (found, wanted)]
        return f"made by {makers[0]}, not by {makers[1]}"
    if wanted.tiling_version != found.tiling_version:
        age = "an earlier" if found.tiling_version < wanted.tiling_version else "a later"
        return f"its tiles were cut by {age} Coverslip; make it again with `coverslip embed`"
    expected, actual = wanted.identity(), found.identity()
    return "; ".join(
        f"{key} is {actual.get(key)}, not {expected.get(key)}"
        for key in expected | actual
        if actual.get(key) != expected.get(key) and key not in ("max_damaged", "max_lost")
    )
