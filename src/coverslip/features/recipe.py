"""Everything that decides a tile's features. Importing it loads no network library."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from coverslip.core.hashing import digest
from coverslip.core.settings import Settings
from coverslip.features.presets import Options, Preset, TokenPooling, find_preset, optional
from coverslip.slides.settings import TILING_VERSION, Tiling

Precision = Literal["fp32", "int8"]


class EncoderSettings(Preset):
    """Which tile encoder to use, and how to run it.

    It also takes each key of a preset, such as `input_px`, `mean` or `architecture`, to change a
    published encoder or to describe another.

    Attributes:
        name: A preset such as `uni`, a timm or Hugging Face name, or a folder.
        weights: A folder with a local copy of a preset's weights.
        precision: `fp32`, or `int8` to run quantised on the CPU.

    Example:
        >>> EncoderSettings(name="phikon", precision="int8").precision
        'int8'
    """

    name: str = Field("resnet50-trunc", description="a preset, a timm or hub name, or a folder")
    weights: str | None = Field(None, description="a folder with a copy of a preset's weights")
    precision: Precision = "fp32"

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.architecture or self.repository) and not self.is_set("name"):
            raise ValueError("give the encoder a name, since it is not the default one")
        preset = self.preset()
        if preset.file and not preset.architecture:
            raise ValueError("with file, give architecture: the timm network that it fits")
        if (preset.ignore or preset.rename or preset.head) and not preset.file:
            raise ValueError("ignore, rename and head go with file")
        if preset.head and preset.pooling not in ("class", "class+mean"):
            raise ValueError("a head follows the class token, so pooling is class or class+mean")
        return self

    def preset(self) -> Preset:
        """Give the preset that `name` means, if any, with the keys given here laid over it."""
        return (find_preset(self.name) or Preset()).updated(self)


class EncoderRecipe(Settings):
    """A loaded encoder's identity, and in `preset` how to load it again."""

    name: str
    weights_hash: str
    input_px: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    pooling: TokenPooling
    precision: Precision
    calibration: str | None = Field(None, description="the tiles that set int8 ranges")
    crop: float | None = optional(ge=0.5, lt=1)
    options: Options | None = optional(description="of the network, if not a published preset's")
    preset: Preset | None = optional(description="0.3.0 kept none")

    @property
    def read_px(self) -> int:
        """The side in pixels that tiles are resized to, before any crop."""
        return round(self.input_px / (self.crop or 1))

    @property
    def licence(self) -> str | None:
        """The licence of the weights, if it is known."""
        return (self.preset or find_preset(self.name) or Preset()).licence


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
            **{key: value for key, value in encoder.items() if key not in ("name", "preset")},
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
