"""The data that a method sees."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cachetools
import numpy as np
import pandas as pd

from coverslip.cohort.cohort import table_digest
from coverslip.cohort.settings import Outcome
from coverslip.core.hashing import digest
from coverslip.features.bags import read_features
from coverslip.features.recipe import Recipe
from coverslip.slides.reading import TileStream

_BAG_CACHE_BYTES = 4 << 30
_OUTCOME_COLUMNS = ["label", "time_days", "event"]


@cachetools.cached(cachetools.LRUCache(_BAG_CACHE_BYTES, getsizeof=lambda bag: bag.nbytes))
def _bag(files: tuple[tuple[str, str], ...]) -> np.ndarray:
    return np.concatenate([read_features(Path(path)) for path, _content in files])


@dataclass(frozen=True)
class Dataset:
    """Some patients' units, with their bags or pixels.

    `slides` has `slide`, `patient`, `digest`, `tiles`, the paths `bag` and `plan`, and the
    `key` of the bag's content. `patches` is a NumPy file of RGB tiles, which
    `units["patch"]` indexes.
    """

    units: pd.DataFrame
    slides: pd.DataFrame
    outcome: Outcome
    recipe: Recipe | None = None
    patches: Path | None = None

    def of(self, patients: Collection[str]) -> "Dataset":
        """The data of these patients alone."""
        return replace(
            self,
            units=self.units[self.units["patient"].isin(patients)].reset_index(drop=True),
            slides=self.slides[self.slides["patient"].isin(patients)],
        )

    def blind(self) -> "Dataset":
        """The same data without outcomes."""
        return replace(self, units=self.units.drop(columns=_OUTCOME_COLUMNS, errors="ignore"))

    @cached_property
    def _files(self) -> dict[str, tuple[tuple[str, str], ...]]:
        files: dict[str, tuple[tuple[str, str], ...]] = {}
        for patient, path, key in self.slides[["patient", "bag", "key"]].to_numpy():
            files[patient] = (*files.get(patient, ()), (path, key))
        return files

    def bag(self, patient: str) -> np.ndarray:
        """The features of all of a patient's slides. Recent bags are kept in memory."""
        return _bag(self._files[patient])

    def pixels(self) -> np.ndarray:
        """The tiles (n, side, side, 3), mapped from disk."""
        assert self.patches is not None
        return np.load(self.patches, mmap_mode="r")

    def content(self) -> list[str]:
        """The hash of each slide, bag file or tile."""
        return sorted({*self.slides["digest"], *self.units.get("digest", ())})

    def unit_content(self) -> pd.Series:
        """For each unit, a hash of the files behind it."""
        if "digest" in self.units:
            return self.units["digest"]
        by_patient = self.slides.groupby("patient")["digest"].agg(lambda own: digest(sorted(own)))
        return self.units["patient"].map(by_patient)

    def digest(self) -> str:
        """A hash of everything that a method can learn from, wherever its files are."""
        return digest(
            [
                table_digest(self.units.drop(columns="patch", errors="ignore")),
                table_digest(self.slides.filter(["patient", "key"])),
                self.outcome.plain(),
                self.recipe.identity() if self.recipe else None,
            ]
        )


@dataclass(frozen=True)
class SlideInput:
    """A new slide: its bag if the method takes bags, and its tiles if it takes patches."""

    bag: Path | None = None
    tiles: TileStream | None = None
