"""How to build an encoder and feed it. Importing this loads no network library."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from coverslip.core.errors import CoverslipError
from coverslip.core.settings import Settings, read_yaml

TokenPooling = Literal["model", "class", "class+mean", "mean"]
WEIGHTS_SUFFIXES = (".safetensors", ".bin", ".pth", ".pt")

# Arguments of timm and Transformers that decide what is loaded, and not how it is built.
_LOADING = re.compile(
    r"pretrained.*|checkpoint_path|cache_dir|num_classes|features_only|trust_remote_code"
    r"|weights_only|ignore_mismatched_sizes|.*attn_implementation|.*kernel_config|use_kernels"
)


def _typed(value: Any) -> Any:
    """Read a number or a truth value from YAML's text, since an option has no declared type."""
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value.lower())
    return value


def _option_name(name: str) -> str:
    if _LOADING.fullmatch(name):
        raise ValueError("Coverslip sets this option itself. Remove it")
    return name


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _weights_file(name: str) -> str:
    path = Path(name)
    if path.is_absolute() or ".." in path.parts or path.suffix not in WEIGHTS_SUFFIXES:
        raise ValueError(
            "name a file within the repository or the weights folder, ending in one of"
            f" {' '.join(WEIGHTS_SUFFIXES)}"
        )
    return name


def optional(**constraints: Any) -> Any:
    """Declare a field that is None unless it is given, and is then not written out."""
    return Field(None, exclude_if=lambda value: value is None, **constraints)


Options = dict[
    Annotated[str, AfterValidator(_option_name)],
    Annotated[bool | int | float | str, BeforeValidator(_typed)],
]
_Pattern = Annotated[str, AfterValidator(_pattern)]
_Mean = Annotated[float, Field(ge=0, le=1)]
_Spread = Annotated[float, Field(gt=0, le=1)]


class Preset(Settings):
    """An encoder's weights, network, preprocessing and licence.

    Whatever is left out comes from the configuration that lies beside the weights.

    Attributes:
        repository: A Hugging Face repository or a timm name.
        revision: The repository's commit.
        architecture: A timm architecture, or a Transformers class.
        options: Arguments for the architecture.
        file: The file of weights for a timm `architecture`.
        ignore: A pattern for the names in `file` that the encoder does not use.
        rename: Patterns in the other names, and their replacements, in order.
        head: A network in `file` that follows the class token.
        without: A last stage to cut off.
        input_px: The side in pixels of the network's input.
        crop: The central share of a tile's side that the network sees.
        mean: Of red, green and blue, from 0 to 1.
        std: Their standard deviations.
        pooling: Which tokens make the features, or `model` for a timm network's own output.
        licence: The weights' licence, for the model card.
    """

    repository: str | None = optional(min_length=1)
    revision: str | None = optional()
    architecture: str | None = optional()
    options: Options | None = optional()
    file: Annotated[str, AfterValidator(_weights_file)] | None = optional()
    ignore: _Pattern | None = optional()
    rename: dict[_Pattern, str] | None = optional()
    head: Literal["projection", "refinement"] | None = optional()
    without: str | None = optional()
    input_px: int | None = optional(ge=32, le=2048)
    crop: float | None = optional(ge=0.5, le=1)
    mean: tuple[_Mean, _Mean, _Mean] | None = optional()
    std: tuple[_Spread, _Spread, _Spread] | None = optional()
    pooling: TokenPooling | None = optional()
    licence: str | None = optional()

    def updated(self, other: Preset) -> Preset:
        """Lay the keys that `other` gives over these. Options are laid over one by one."""
        own, given = self.model_dump(), other.model_dump(include=set(Preset.model_fields))
        if other.repository:
            own.pop("revision", None)
        if self.options:
            given["options"] = self.options | (other.options or {})
        return Preset(**own | given)


@cache
def _catalogue() -> dict[str, Any]:
    return read_yaml(Path(__file__).with_suffix(".yaml"))


@cache
def presets() -> Mapping[str, Preset]:
    """Give the published encoders by name."""
    listed = _catalogue()["presets"]
    return {name: Preset.parse(own, f"The preset {name}") for name, own in listed.items()}


def preset_name(name: str) -> str | None:
    """Find the preset that a name, an alias or a hub repository means, ignoring letter case."""
    repositories = {str(own.repository).lower(): key for key, own in presets().items()}
    known = {key: key for key in presets()} | _catalogue()["aliases"]
    # A bare timm name is the whole network, and not the preset that is cut from it.
    known |= {repository: key for repository, key in repositories.items() if "/" in repository}
    return known.get(name.lower())


def find_preset(name: str) -> Preset | None:
    """Find a published encoder by its name, an alias or its hub repository."""
    return presets().get(preset_name(name) or "")


def require_buildable(name: str) -> None:
    """Refuse an encoder that is known to need code other than timm's and Transformers'."""
    for pattern, needs in _catalogue()["unsupported"].items():
        if re.fullmatch(pattern, name, re.IGNORECASE):
            raise CoverslipError(
                f"The encoder {name} needs {needs}, which Coverslip does not run. Make its features"
                " with another tool, such as TRIDENT, and give them as cohort.features. With"
                " cohort.slides beside them, heatmaps are drawn over the tissue."
            )
