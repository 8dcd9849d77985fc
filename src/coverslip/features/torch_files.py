"""Loading what `torch.save` wrote, without running any code that the file names."""

import pickle
import struct
import threading
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from coverslip.slides.source import SlideError

# TRIDENT saves a NumPy array, so the functions that rebuild one of numbers are allowed too.
_REBUILD_ARRAY = np.zeros(0).__reduce__()[0]
_NUMPY_ARRAYS: list[Any] = [
    *((_REBUILD_ARRAY, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
    *(np.ndarray, np.dtype),
    *(type(np.dtype(kind)) for kind in ("f2", "f4", "f8", "i4", "i8")),
]
_ALLOWING = threading.Lock()  # PyTorch keeps one list of what is allowed, for all threads


def _can_map(path: Path, max_bytes: int) -> bool:
    """Tell whether a file's tensors lie in it as they are, which spares reading them."""
    if not zipfile.is_zipfile(path):
        raise SlideError(
            f"{path.name}: it is cut short, or in a format from before PyTorch 1.6, which cannot be"
            " loaded safely. Save it again."
        )
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if sum(member.file_size for member in members) > max_bytes:
        raise SlideError(f"{path.name}: it is over {max_bytes:,} bytes, the limit.")
    return all(member.compress_type == zipfile.ZIP_STORED for member in members)


def load_tensors(path: Path, max_bytes: int) -> Any:
    """Load a tensor or an array, or a dict of them, onto the CPU."""
    try:
        mapped = _can_map(path, max_bytes)
        with (
            _ALLOWING,
            torch.serialization.safe_globals(_NUMPY_ARRAYS),
            warnings.catch_warnings(action="ignore"),
        ):
            return torch.load(path, "cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError:
        raise SlideError(
            f"{path.name}: it is not plain tensors from torch.save, and loading anything else"
            " could run code. Save the features alone, as a tensor."
        ) from None
    except RuntimeError, EOFError, MemoryError, struct.error, zipfile.BadZipFile:
        raise SlideError(f"{path.name}: not a whole PyTorch file. Make it again.") from None


def as_array(value: Any) -> np.ndarray:
    """View a tensor as an array. NumPy has no bfloat16, so that becomes float32."""
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
