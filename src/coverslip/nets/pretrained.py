"""Fetching pretrained vision networks from timm, Hugging Face or a folder. No pickle is run."""

import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten
from typing import Any
from urllib.error import URLError

import timm
import torch
import xxhash
from huggingface_hub import constants
from huggingface_hub.errors import HTTPError, LocalEntryNotFoundError

from coverslip.core.errors import CoverslipError, suggest

# The hub's advice about tokens is noise for public weights; failures still raise.
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
logging.getLogger("timm").setLevel(logging.ERROR)  # it lists the layers that were cut off
# httpcore2 2.19 overflows on a timeout over 24 days, which is how some sites write "no limit".
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)

_UNREACHABLE = (HTTPError, LocalEntryNotFoundError, ConnectionError, TimeoutError, URLError)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _explain(name: str, error: BaseException) -> str:
    """Say why some weights could not be had, and what to do about it."""
    causes = list(_causes(error))
    statuses = {getattr(getattr(each, "response", None), "status_code", 0) for each in causes}
    # PyTorch lists what does not fit on the lines below its first.
    said = shorten(" ".join(str(error).strip().splitlines()[:2]), 300) or type(error).__name__
    if statuses & {401, 403}:
        return (
            f"The weights of {name} are gated, private or not there. Ask for access at"
            f" https://huggingface.co/{name}, then run `hf auth login` or set HF_TOKEN."
            " A copy that you already have can be given as a weights folder."
        )
    if 404 in statuses:
        return f"Cannot load {name}: {said} Check the name, and any revision or file."
    if any(isinstance(each, _UNREACHABLE) for each in causes):
        return (
            f"Cannot download {name}: {said} Check the connection to huggingface.co, or give a"
            " weights folder."
        )
    if any(isinstance(each, pickle.UnpicklingError) for each in causes):
        return (
            f"Cannot load {name}: its file is not plain tensors, and loading anything else could"
            " run code. Save the weights alone, as safetensors."
        )
    if "trust_remote_code" in str(error):
        return (
            f"Cannot load {name}: it needs its repository's own code, which Coverslip does not"
            " run. Make its features with another tool, and give them as cohort.features."
        )
    return (
        f"Cannot load {name}: {said.rstrip('.')}. Check that the files are whole, and that they fit"
        " the architecture and its options."
    )


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Turn a failure to fetch or load weights into a `CoverslipError` that says what to do."""
    try:
        yield
    except CoverslipError:
        raise
    except Exception as error:  # the libraries raise every kind, for a bad file or a bad option
        raise CoverslipError(_explain(name, error)) from None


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
