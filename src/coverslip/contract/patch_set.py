"""Patches cut from slides: a file for each slide, read a patch at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from coverslip.core.errors import CoverslipError
from coverslip.core.files import atomic, require_format

FORMAT = 1
_LABEL = "truth_"  # starts the stored name of each label
_OPEN_FILES = 64  # each is mapped, and its pages count as this process's memory


@dataclass(frozen=True)
class Patches:
    """What a method cuts from one slide.

    Attributes:
        arrays: `pixels` (n, side, side, 3), and any other arrays; empty if the slide gives none.
        labels: Arrays that come from annotations. Training sees them, and a predictor never does.
    """

    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        arrays = {**self.arrays, **{_LABEL + name: own for name, own in self.labels.items()}}
        contiguous = {name: np.ascontiguousarray(value) for name, value in arrays.items()}
        with atomic(path) as scratch:
            scratch.write_bytes(safetensors.numpy.save(contiguous, {"format": str(FORMAT)}))


@lru_cache(_OPEN_FILES)
def _opened(path: str) -> Any:
    file = safetensors.safe_open(path, "numpy")
    require_format(int(file.metadata()["format"]), FORMAT, path)
    return file


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read the `arrays` of saved patches, without their labels."""
    with safetensors.safe_open(path, "numpy") as file:
        require_format(int(file.metadata()["format"]), FORMAT, path)
        return {n: file.get_tensor(n) for n in file.keys() if not n.startswith(_LABEL)}  # noqa: SIM118


class PatchSet:
    """The patches of some slides, end to end. Indexing gives one patch's pixels.

    `slide` holds each patch's position among `files`, and `row` its position in that file.
    """

    def __init__(self, files: Sequence[str], patients: Sequence[str]) -> None:
        self.files = list(files)
        counts = [self._count(path) for path in self.files]
        self.starts = np.cumsum([0, *counts])
        self.slide = np.repeat(np.arange(len(counts)), counts)
        self.row = np.arange(len(self.slide)) - self.starts[self.slide]
        self.patients = np.array(patients, object)[self.slide]

    @staticmethod
    def _count(path: str) -> int:
        file = _opened(path)
        return file.get_slice("pixels").get_shape()[0] if "pixels" in file.keys() else 0  # noqa: SIM118

    def __len__(self) -> int:
        return len(self.slide)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.of_patch("pixels", index)

    def of_patch(self, name: str, index: int) -> np.ndarray:
        """Read one patch's row of an array."""
        row = int(self.row[index])
        return _opened(self.files[self.slide[index]]).get_slice(name)[row : row + 1][0]

    def of_slide(self, name: str, slide: int) -> np.ndarray:
        """Read one slide's whole array."""
        file = _opened(self.files[slide])
        if name not in file.keys():  # noqa: SIM118
            raise CoverslipError(f"The slides were cut without the {name} that this model reads.")
        return file.get_tensor(name)

    def patches_of(self, slide: int) -> range:
        return range(self.starts[slide], self.starts[slide + 1])

    def label_of_patch(self, name: str, index: int) -> np.ndarray:
        """Read one patch's row of a label."""
        return self.of_patch(_LABEL + name, index)

    def labels_of_slide(self, name: str, slide: int) -> np.ndarray:
        """Read one slide's whole label."""
        return self.of_slide(_LABEL + name, slide)
