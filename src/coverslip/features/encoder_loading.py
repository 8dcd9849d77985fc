"""Building the network that a preset describes, with every weight loaded and none left random."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from torch import nn

from coverslip.core.errors import CoverslipError, format_list, suggest
from coverslip.core.files import read_json
from coverslip.features.presets import WEIGHTS_SUFFIXES, Preset
from coverslip.nets.encoder_heads import HEADS
from coverslip.nets.pretrained import fetching, timm_network

# A classifier or a decoder may be left unused. If these are, the network is not the one trained.
_ESSENTIAL = re.compile(r"^blocks\.|reg(ister)?_token")


@dataclass(frozen=True)
class Backbone:
    """A loaded network.

    Attributes:
        network: From timm or Transformers.
        preset: The one given, completed from the network's own configuration.
        leading_tokens: How many class and register tokens come before the patches.
        unused: The names of stored weights that should have had a place in it.
    """

    network: Any
    preset: Preset
    leading_tokens: int
    unused: Sequence[str]


def _locate(source: str, name: str, preset: Preset) -> Path:
    """Find a file in a weights folder, or download it from a repository."""
    if not Path(source).is_dir():
        return Path(hf_hub_download(source, name, revision=preset.revision))
    if not (path := Path(source, name)).is_file():
        advice = (
            "Copy it there, or give the encoder's `architecture` and `file`."
            if name == "config.json"
            else "Copy it there, or give the right name as the encoder's `file`."
        )
        raise CoverslipError(f"The weights folder {source} has no {name}. {advice}")
    return path


def _only_file(source: str, preset: Preset) -> str | None:
    """Find the weights in a folder that has no configuration, as UNI's own script leaves it."""
    folder = Path(source)
    if not (preset.architecture and folder.is_dir()) or (folder / "config.json").exists():
        return None
    found = sorted(path.name for path in folder.iterdir() if path.suffix in WEIGHTS_SUFFIXES)
    if len(found) != 1:
        raise CoverslipError(
            f"The weights folder {source} has no config.json, so it needs one file of weights, and"
            f" has {format_list(found)}. Give the encoder's `file`."
        )
    return found[0]


def _timm_options(preset: Preset) -> dict[str, Any]:
    options: dict[str, Any] = {**(preset.options or {}), "num_classes": 0}
    if name := options.get("mlp_layer"):
        known = [each for each in dir(timm.layers) if re.search("Mlp|GLU", each)]
        if name not in known:
            raise CoverslipError(f"timm has no mlp_layer '{name}'. {suggest(str(name), known)}")
        options["mlp_layer"] = getattr(timm.layers, name)
    return options


def _require_loaded(source: str, missing: Sequence[str]) -> None:
    if missing:
        raise CoverslipError(
            f"{source} lacks weights for {format_list(sorted(missing), 3)}, which would be random."
            " Check that it holds this encoder, and the architecture and its options."
        )


def _from_file(source: str, preset: Preset, file: str) -> tuple[Any, list[str]]:
    name = str(preset.architecture)
    if not timm.is_model(name):
        raise CoverslipError(
            f"timm has no architecture '{name}'. {suggest(name, timm.list_models())}"
        )
    stored = timm.models.load_state_dict(str(_locate(source, file, preset)), weights_only=True)
    weights = {
        k: v for k, v in stored.items() if not (preset.ignore and re.search(preset.ignore, k))
    }
    for pattern, replacement in (preset.rename or {}).items():
        weights = {re.sub(pattern, replacement, key): value for key, value in weights.items()}
    network = timm.create_model(name, pretrained=False, **_timm_options(preset))
    if preset.head:
        network.head = HEADS[preset.head](weights)
    missing, unused = network.load_state_dict(weights, strict=False)
    _require_loaded(source, missing)
    return network, unused


@contextmanager
def _unmatched_keys() -> Iterator[dict[str, list[str]]]:
    """Gather the weights that timm cannot match. With a classifier cut off, it only logs them."""
    logger, found = logging.getLogger("timm.models._builder"), dict[str, list[str]]()

    def gather(record: logging.LogRecord) -> bool:
        if listed := re.match(r"(Missing|Unexpected) keys \((.*?)\)", record.getMessage()):
            found[listed[1]] = listed[2].split(", ")
        return False

    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(gather)
    try:
        yield found
    finally:
        logger.removeFilter(gather)
        logger.setLevel(level)


def _from_timm(source: str, preset: Preset, file: str | None) -> Backbone:
    if file:
        network, unused = _from_file(source, preset, file)
    else:
        pinned = preset.revision and "/" in source and not Path(source).is_dir()
        with _unmatched_keys() as keys:
            name = f"{source}@{preset.revision}" if pinned else source
            network = timm_network(name, **_timm_options(preset))
        _require_loaded(source, keys.get("Missing", ()))
        unused = list(filter(_ESSENTIAL.search, keys.get("Unexpected", ())))
    if file and not (preset.mean and preset.std):  # an architecture's defaults are other weights'
        raise CoverslipError(f"{file} does not say how tiles are normalised. Give mean and std.")
    own = network.pretrained_cfg
    side = (preset.options or {}).get("img_size", own["input_size"][-1])
    stated = Preset(input_px=side, mean=own["mean"], std=own["std"], pooling="model")
    leading = getattr(network, "num_prefix_tokens", 0)
    return Backbone(network, stated.updated(preset), leading, unused)


def _from_transformers(source: str, preset: Preset) -> Backbone:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind: Any = getattr(transformers, preset.architecture or "AutoModel", None)
    if preset.architecture and not hasattr(kind, "main_input_name"):
        raise CoverslipError(
            f"Transformers has no network '{preset.architecture}'. If it is timm's, give the"
            " encoder's `file` too."
        )
    where = {"revision": preset.revision, "trust_remote_code": False}
    model, loaded = kind.from_pretrained(
        source, dtype=torch.float32, output_loading_info=True, **where, **(preset.options or {})
    )
    network = getattr(model, "vision_model", model)
    if network.main_input_name != "pixel_values":
        raise CoverslipError(f"{source} does not take images. Name a vision model.")
    _require_loaded(source, [key for key in loaded["missing_keys"] if "pooler." not in key])
    if loaded["missing_keys"]:
        network.pooler = None  # unused, and its random values would change the weights' hash
    if hasattr(network.config, "mask_ratio"):
        network.config.mask_ratio = 0.0
    names = " ".join(network.state_dict())
    leading = sum(word in names for word in ("cls_token", "class_embedding", "distillation_token"))
    if "register_tokens" in names:
        leading += network.config.num_register_tokens
    stated: dict[str, Any] = {"pooling": "class" if leading else "mean"}
    if not (preset.input_px and preset.mean and preset.std):
        processor = transformers.AutoImageProcessor.from_pretrained(source, **where)
        size = dict(getattr(processor, "crop_size", None) or processor.size)
        stated["input_px"] = size.get("height") or size["shortest_edge"]
        stated |= {"mean": tuple(processor.image_mean), "std": tuple(processor.image_std)}
    unused = sorted(filter(_ESSENTIAL.search, loaded["unexpected_keys"]))
    return Backbone(network, Preset(**stated).updated(preset), leading, unused)


def load_backbone(source: str, preset: Preset) -> Backbone:
    """Load a network from a folder, a hub repository or a timm name."""
    with fetching(source):
        file = preset.file or _only_file(source, preset)
        named = "/" not in source and not Path(source).is_dir()
        if file or named or "architecture" in read_json(_locate(source, "config.json", preset)):
            backbone = _from_timm(source, preset, file)
        else:
            backbone = _from_transformers(source, preset)
    if stage := preset.without:
        if stage not in (stages := dict(backbone.network.named_children())):
            raise CoverslipError(f"{source} has no stage '{stage}'. {suggest(stage, stages)}")
        setattr(backbone.network, stage, nn.Identity())
    return backbone
