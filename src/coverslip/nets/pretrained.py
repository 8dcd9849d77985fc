"""Fetching pretrained vision networks from timm, Hugging Face or a folder. No pickle is run."""

import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
import xxhash
from huggingface_hub import constants, hf_hub_download
from safetensors import SafetensorError

from coverslip.core.errors import CoverslipError, suggest
from coverslip.core.files import read_json

# The hub's advice about tokens is noise for public weights; failures still raise.
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
logging.getLogger("timm").setLevel(logging.ERROR)  # it lists the layers that were cut off
# httpcore2 2.19 overflows on a timeout over 24 days, which is how some sites write "no limit".
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Turn a failure to fetch or load weights into a `CoverslipError` that says what to do."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, pickle.UnpicklingError, SafetensorError) as error:
        statuses = {getattr(getattr(e, "response", None), "status_code", 0) for e in _causes(error)}
        if statuses & {401, 403}:
            raise CoverslipError(
                f"The weights of {name} are gated, private or not there. Ask for access at"
                f" https://huggingface.co/{name}, then run `hf auth login` or set HF_TOKEN."
                " A copy that you already have can be given as a weights folder."
            ) from None
        raise CoverslipError(
            f"Cannot load {name}: {str(error).strip().splitlines()[0]} Check the name and the"
            " connection to huggingface.co, or give a weights folder."
        ) from None


def is_timm(source: str) -> bool:
    """Return whether a name or folder holds a timm network, and not a Transformers one."""
    if Path(source).is_dir():
        return "architecture" in read_json(Path(source, "config.json"))
    return "/" not in source or "architecture" in read_json(
        Path(hf_hub_download(source, "config.json"))
    )


def timm_network(source: str, pretrained: bool = True, **options: Any) -> Any:
    """Load a timm network by its name, its hub repository or its folder."""
    if Path(source).is_dir():
        name = f"local-dir:{source}"
    elif "/" in source:
        name = f"hf-hub:{source}"
    elif timm.is_model(source):
        name = source
    else:
        raise CoverslipError(
            f"'{source}' is neither a folder nor a known network. "
            + suggest(source, timm.list_pretrained())
        )
    return timm.create_model(name, pretrained=pretrained, **options)


def weights_digest(network: torch.nn.Module) -> str:
    """Hash the values of a network's weights, wherever they were loaded from."""
    hasher = xxhash.xxh3_128()
    for value in network.state_dict().values():
        hasher.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return hasher.hexdigest()
