"""Opening a bag in any format, as rows of tile features with whatever is known of their places."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any

import h5py
import numpy as np

from coverslip.core.files import require_format
from coverslip.slides.source import SlideError

FORMAT = 1
HDF5_SUFFIXES, ARRAY_SUFFIXES = (".h5", ".hdf5"), (".npy", ".pt")
BAG_SUFFIXES = HDF5_SUFFIXES + ARRAY_SUFFIXES
MAX_VALUES = 2_000_000_000


class TileRows:
    """A stored array as a row for each tile, read when it is sliced.

    Axes of length 1 around the two that count are dropped, as in (1, tiles, width). A vector is
    one row.
    """

    def __init__(self, stored: Any) -> None:
        self.stored, shape = stored, tuple(stored.shape)
        axes = [axis for axis, length in enumerate(shape) if length != 1 or len(shape) <= 2]
        if not 1 <= len(axes) <= 2:
            raise ValueError(f"an array of shape {shape}, not (tiles, width)")
        self._tile_axis = axes[0] if len(axes) == 2 else None
        self.width: int = shape[axes[-1]]
        self._tiles: int = shape[axes[0]] if len(axes) == 2 else min(1, self.width)

    def __len__(self) -> int:
        return self._tiles

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self._tile_axis is None:
            part = np.reshape(self.stored[...], (self._tiles, self.width))[rows]
        else:
            part = self.stored[(slice(None),) * self._tile_axis + (rows,)]
            part = part.reshape(part.shape[self._tile_axis], self.width)
        copy = True if isinstance(self.stored, np.ndarray) else None  # so no file stays mapped
        return np.array(part, part.dtype.newbyteorder("="), copy=copy, order="C")


@dataclass(frozen=True)
class OpenBag:
    """A bag's arrays, and the attributes of its file, its coordinates and its features."""

    features: TileRows
    coords: Any = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    in_microns: bool = False

    @property
    def is_slide_vector(self) -> bool:
        """Whether it holds one vector for the whole slide, as a slide encoder gives."""
        if len(self.features) != 1:
            return False
        several_places = self.coords is not None and self.coords.size > self.coords.shape[-1]
        declared = self.attributes.get("feat_type") in ("slide", "patient")  # by STAMP
        return self.features.stored.ndim == 1 or several_places or declared


def _require_within_limit(name: str, shape: Iterable[int]) -> None:
    """Refuse an array that is past the limit."""
    if math.prod(shape) > MAX_VALUES:
        raise SlideError(
            f"{name}: its features, {tuple(shape)}, are over {MAX_VALUES:,} values, the limit."
            " Use larger tiles."
        )


def _features_key(name: str, arrays: Iterable[Any]) -> str:
    for key in ("features", "feats"):  # the second is STAMP's
        if key in arrays:
            return key
    found = ", ".join(map(str, list(arrays)[:8])) or "none"
    raise SlideError(f"{name}: it has no dataset 'features', only {found}.")


def _checked(name: str, features: Any) -> TileRows:
    _require_within_limit(name, features.shape)
    if features.dtype.kind not in "fiu":
        raise SlideError(f"{name}: its features are not numbers. Make it again.")
    return TileRows(features)


def _from_hdf5(path: Path, file: h5py.File) -> OpenBag:
    key, coords = _features_key(path.name, file), file.get("coords")
    require_format(int(file.attrs.get("coverslip_format", 0)), FORMAT, path)
    attributes = {**file.attrs, **getattr(coords, "attrs", {}), **file[key].attrs}
    return OpenBag(_checked(path.name, file[key]), coords, attributes, key == "feats")


def _from_torch(path: Path) -> OpenBag:
    from coverslip.features.torch_files import as_array, load_tensors

    saved = load_tensors(path, 8 * MAX_VALUES)
    saved = saved if isinstance(saved, Mapping) else {"features": saved}
    features, coords = saved[_features_key(path.name, saved)], saved.get("coords")
    if not hasattr(features, "shape"):
        raise ValueError(f"a {type(features).__name__}, not one tensor")
    _require_within_limit(path.name, features.shape)  # before any conversion takes memory
    return OpenBag(
        _checked(path.name, as_array(features)), None if coords is None else as_array(coords)
    )


def _from_numpy(path: Path) -> OpenBag:
    try:
        stored = np.lib.format.open_memmap(path, "r")  # which never unpickles
    except ValueError, EOFError, TokenError:
        raise SlideError(
            f"{path.name}: not a whole NumPy array of numbers, and loading anything else could run"
            " code. Save the features alone, with numpy.save."
        ) from None
    return OpenBag(_checked(path.name, stored))


@contextmanager
def open_bag(path: Path) -> Iterator[OpenBag]:
    """Open a bag. Any fault in it, met now or while it is read, is a `SlideError`."""
    if os.path.lexists(f"{path}.lock"):
        raise SlideError(
            f"{path.name}: TRIDENT has not finished it, as its .lock shows. Make it again."
        )
    reader = {".pt": _from_torch, ".npy": _from_numpy}.get(path.suffix.lower())
    try:
        if reader:
            yield reader(path)
        else:
            with h5py.File(path, "r", locking=False, rdcc_nbytes=0) as file:
                yield _from_hdf5(path, file)
    except OSError as error:
        kind = path.suffix if reader else "HDF5"
        raise SlideError(
            f"{path.name}: not a readable {kind} file ({error}). Make it again."
        ) from None
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise SlideError(f"{path.name}: not laid out as a bag ({error}). Make it again.") from None
