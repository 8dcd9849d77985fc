"""The data that a method sees."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cachetools
import numpy as np
import pandas as pd
import xxhash

from coverslip.cohort.cohort import table_digest
from coverslip.cohort.outcomes import Outcome, is_truth
from coverslip.contract.method import Input
from coverslip.contract.patch_set import PatchSet
from coverslip.contract.slide_input import SlideInput
from coverslip.core.hashing import digest
from coverslip.features.bags import bag_info, read_features, sample_features
from coverslip.features.recipe import Recipe

SET = "set:"
_BAG_CACHE_BYTES = 4 << 30


@cachetools.cached(cachetools.LRUCache(_BAG_CACHE_BYTES, getsizeof=lambda bag: bag.nbytes))
def _bag(files: tuple[tuple[str, str], ...]) -> np.ndarray:
    return np.concatenate([read_features(Path(path)) for path, _content in files])


@lru_cache(maxsize=50_000)
def _bag_mean(files: tuple[tuple[str, str], ...]) -> np.ndarray:
    return _bag(files).mean(axis=0, dtype="f8").astype("f4")


@dataclass(frozen=True)
class Dataset:
    """Some patients' units, with their bags, pixels or omics.

    `slides` has `slide`, `patient`, `digest`, `tiles`, the slide's `job`, the paths `bag`,
    `annotation` and `set:<name>`, and a `key` of all their content. `patches` holds labelled
    tiles, which `units["patch"]` indexes. `omics` has a row for each patient of the cohort.
    """

    units: pd.DataFrame
    slides: pd.DataFrame
    outcome: Outcome
    recipe: Recipe | None = None
    patches: Path | PatchSet | None = None
    omics: pd.DataFrame | None = None
    sighted: bool = True

    @property
    def reads(self) -> frozenset[Input]:
        """The kinds of input that it holds."""
        held: dict[Input, bool] = {
            "bags": "bag" in self.slides and self.slides["bag"].notna().any(),
            "patches": isinstance(self.patches, Path),
            "pixels": any(name.startswith(SET) for name in self.slides),
            "omics": self.omics is not None,
        }
        return frozenset(kind for kind, there in held.items() if there)

    def of(self, patients: Collection[str]) -> "Dataset":
        """The data of these patients alone."""
        return replace(
            self,
            units=self.units[self.units["patient"].isin(patients)].reset_index(drop=True),
            slides=self.slides[self.slides["patient"].isin(patients)],
            omics=None if self.omics is None else self.omics[self.omics.index.isin(patients)],
        )

    def slide_by_slide(self) -> "Dataset":
        """The data with each slide as a patient of its own, who is named after it."""
        owners, names = self.slides["patient"], self.slides["slide"].to_numpy()
        units = self.units.set_index("patient").loc[owners].reset_index()
        return replace(
            self,
            units=units.assign(patient=names),
            slides=self.slides.assign(patient=names),
            omics=None if self.omics is None else self.omics.loc[owners].set_axis(names),
        )

    @property
    def bag_origin(self) -> Mapping[str, str]:
        """What another tool's bags say of how they were made. `check` holds them to one way."""
        foreign = "bags" in self.reads and self.recipe is None
        return bag_info(Path(self.slides["bag"].iloc[0])).origin if foreign else {}

    def blind(self) -> "Dataset":
        """The same data without outcomes or annotations."""
        return replace(
            self,
            units=self.units.drop(columns=[name for name in self.units if is_truth(name)]),
            slides=self.slides.drop(columns="annotation", errors="ignore"),
            sighted=False,
        )

    @cached_property
    def _files(self) -> dict[str, tuple[tuple[str, str], ...]]:
        files: dict[str, tuple[tuple[str, str], ...]] = {}
        for patient, path, key in self.slides[["patient", "bag", "key"]].to_numpy():
            files[patient] = (*files.get(patient, ()), (path, key))
        return files

    def bag(self, patient: str) -> np.ndarray:
        """The features of all of a patient's slides. Recent bags are kept in memory."""
        return _bag(self._files[patient])

    def bag_means(self) -> np.ndarray:
        """The mean of each unit's bag."""
        return np.array([_bag_mean(self._files[patient]) for patient in self.units["patient"]])

    @cached_property
    def _streams(self) -> bool:
        """Whether the bags are too large to stay in memory."""
        width = bag_info(Path(self.slides["bag"].iloc[0])).width
        return 4 * width * int(np.sum(self.slides.get("tiles", 0))) > _BAG_CACHE_BYTES

    def sample(self, patient: str, most: int, rng: np.random.Generator) -> np.ndarray:
        """Up to about `most` of a patient's tiles.

        Of a cohort too large to keep, only they are read.
        """
        if self._streams:
            return sample_features([Path(path) for path, _ in self._files[patient]], most, rng)
        bag = self.bag(patient)
        return bag[rng.choice(len(bag), most, replace=False)] if len(bag) > most else bag

    def pixels(self) -> Any:
        """The labelled tiles, read from disk as they are indexed."""
        assert self.patches is not None
        return (
            np.load(self.patches, mmap_mode="r") if isinstance(self.patches, Path) else self.patches
        )

    def patch_set(self, name: str) -> PatchSet:
        """What the method cut from these slides, in their order."""
        return PatchSet(self.slides[SET + name], self.slides["patient"], self.sighted)

    def slides_of_units(self) -> list[np.ndarray]:
        """For each unit, the positions of its slides."""
        key = "slide" if "slide" in self.units else "patient"
        positions = self.slides.groupby(key).indices
        return [positions.get(name, np.empty(0, int)) for name in self.units[key]]

    def slide_input(self, position: int) -> SlideInput:
        """One of `slides`."""
        row = self.slides.iloc[position]
        annotation = Path(row["annotation"]) if pd.notna(row.get("annotation")) else None
        return SlideInput(row["job"], self.recipe.tiling if self.recipe else None, annotation)

    def slide_inputs(self) -> list[SlideInput]:
        """All of `slides`."""
        return [self.slide_input(position) for position in range(len(self.slides))]

    def content(self) -> list[str]:
        """The hash of each slide, bag file or tile."""
        return sorted({*self.slides["digest"], *self.units.get("digest", ())})

    @cached_property
    def unit_content(self) -> pd.Series:
        """For each unit, a hash of the files and omics behind it."""
        if "digest" in self.units:
            return self.units["digest"]
        by_patient = self.slides.groupby("patient")["digest"].agg(lambda own: digest(sorted(own)))
        content = self.units["patient"].map(by_patient)
        if self.omics is None:
            return content
        rows = np.ascontiguousarray(self.omics.loc[self.units["patient"]])
        return content.astype(str) + [xxhash.xxh3_64_hexdigest(row.tobytes()) for row in rows]

    def digest(self, patch_set: str | None = None) -> str:
        """A hash of all that a method can learn from, or of one patch set, wherever it lies."""
        if patch_set and SET + patch_set in self.slides:
            names = [Path(path).name for path in self.slides[SET + patch_set]]
            return digest([names, self.slides["patient"].tolist()])
        omics = [] if self.omics is None else [list(self.omics), self.unit_content.tolist()]
        return digest(
            [
                table_digest(self.units.drop(columns="patch", errors="ignore")),
                table_digest(self.slides.filter(["patient", "key"])),
                self.outcome.to_json(),
                self.recipe.identity() if self.recipe else None,
                *omics,
            ]
        )

    def as_tiles(self, patch_set: str, classes: Collection[str]) -> "Dataset":
        """With a unit for each patch of a set that has `truth_label` and `coords`."""
        patches = self.patch_set(patch_set)
        slides = self.slides["slide"].to_numpy()[patches.slide]
        facts = self.units.drop(columns="label").drop_duplicates("slide").set_index("slide")
        units = facts.loc[slides].reset_index()
        places = [f" at {x}, {y}" for x, y in patches.column("coords").tolist()]
        units = units.assign(
            tile=units["slide"] + places,
            digest=units["digest"] + places,
            label=np.array(classes, object)[patches.column("truth_label")],
            patch=range(len(units)),
        )
        return replace(self, units=units, patches=patches)
