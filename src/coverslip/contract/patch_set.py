"""Patches cut from slides: a file for each slide, read a patch at a time."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from coverslip.core.errors import CoverslipError
from coverslip.core.files import atomic, require_format

FORMAT = 1
_OPEN_FILES = 64  # each is mapped, and its pages count as this process's memory


def save_patches(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    """Write what a method cut from one slide."""
    contiguous = {name: np.ascontiguousarray(value) for name, value in arrays.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(contiguous, {"format": str(FORMAT)}))


@lru_cache(_OPEN_FILES)
def _opened(path: str) -> Any:
    file = safetensors.safe_open(path, "numpy")
    require_format(int(file.metadata()["format"]), FORMAT, path)
    return file


class PatchSet:
    """The patches of some slides, end to end. Indexing gives one patch's pixels.

    `slide` holds each patch's position among `files`, and `row` its position in that file.
    """

    def __init__(self, files: Sequence[str], patients: Sequence[str], sighted: bool = True) -> None:
        self.files, self._sighted = list(files), sighted
        counts = [self._count(path) for path in self.files]
        self.starts = np.cumsum([0, *counts])
        self.slide = np.repeat(np.arange(len(counts)), counts)
        self.row = np.arange(len(self.slide)) - self.starts[self.slide]
        self.patients = np.array(patients, object)[self.slide]

    @staticmethod
    def _count(path: str) -> int:
        file = _opened(path)
        return file.get_slice("pixels").get_shape()[0] if "pixels" in file.keys() else 0  # noqa: SIM118

    def _file(self, name: str, slide: int) -> Any:
        assert self._sighted or not name.startswith("truth"), "a predictor must not see the truth"
        return _opened(self.files[slide])

    def __len__(self) -> int:
        return len(self.slide)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.of_patch("pixels", index)

    def of_patch(self, name: str, index: int) -> np.ndarray:
        """One patch's row of an array."""
        row = int(self.row[index])
        return self._file(name, self.slide[index]).get_slice(name)[row : row + 1][0]

    def of_slide(self, name: str, slide: int) -> np.ndarray:
        """One slide's whole array."""
        file = self._file(name, slide)
        if name not in file.keys():  # noqa: SIM118
            raise CoverslipError(f"The slides were cut without the {name} that this model reads.")
        return file.get_tensor(name)

    def patches_of(self, slide: int) -> range:
        return range(self.starts[slide], self.starts[slide + 1])

    def column(self, name: str) -> np.ndarray:
        """A small array with a row for each patch."""
        return np.concatenate([self.of_slide(name, slide) for slide in np.unique(self.slide)])
