"""A cohort with its labels, as training and the report see it."""

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cachetools
import numpy as np
import pandas as pd
import xxhash

from coverslip.cohort.cohort import table_digest
from coverslip.cohort.columns import CLINICAL, SUBGROUP
from coverslip.contract.case import Case, mean_of_bags
from coverslip.contract.inputs import Input
from coverslip.contract.patch_set import PatchSet
from coverslip.contract.slide_input import SlideInput
from coverslip.core.hashing import digest
from coverslip.features.bags import bag_info, read_features, sample_features
from coverslip.features.recipe import Recipe
from coverslip.features.store import SlideJob
from coverslip.slides.settings import Tiling
from coverslip.slides.shapes import load_shapes

_BAG_CACHE_BYTES = 4 << 30
Bags = tuple[tuple[Path, str], ...]  # files, each with a hash of its content


def _read(files: Bags) -> np.ndarray:
    bags = [read_features(path) for path, _content in files]
    return np.concatenate(bags) if len(bags) > 1 else bags[0]


@cachetools.cached(
    cachetools.LRUCache(_BAG_CACHE_BYTES, lambda bag: bag.nbytes), lock=threading.Lock()
)
def _bag(files: Bags) -> np.ndarray:
    return _read(files)


@lru_cache(maxsize=50_000)
def _bag_mean(files: Bags) -> np.ndarray:
    return mean_of_bags([_bag(files)])


def some_tiles(bag: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Draw up to `most` of a bag's tiles, and keep their order."""
    return bag[np.sort(rng.choice(len(bag), most, replace=False))] if len(bag) > most else bag


@dataclass(frozen=True)
class CohortSlide:
    """A slide of a cohort. `key` is a hash of all its files, and `annotation` its shapes' file."""

    job: SlideJob
    patient: str
    key: str
    annotation: Path | None = None

    def annotations(self) -> pd.DataFrame | None:
        """Read its labelled shapes, if it has any."""
        return load_shapes(self.annotation) if self.annotation else None


def _bags_of(slides: Iterable[CohortSlide]) -> Bags:
    return tuple((slide.job.bag, slide.key) for slide in slides if slide.job.bag)


@dataclass(frozen=True)
class _Tiles(Sequence[np.ndarray]):
    """Some rows of the labelled tiles, each read when it is indexed."""

    pixels: np.ndarray | PatchSet
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.pixels[self.rows[index]]


@dataclass(frozen=True)
class Dataset:
    """Some patients' outcomes, with their bags, pixels or omics.

    Attributes:
        units: A row for each thing to predict: `patient`, the outcome's columns, and any `slide`,
            `site`, `clinical:<name>` and `subgroup:<name>`.
        slides: Their slides.
        outcome: The study's `outcome` section.
        recipe: How the slides were cut and encoded; None for another tool's bags.
        patches: Labelled tiles, which `units["patch"]` indexes.
        omics: A row for each patient.
    """

    units: pd.DataFrame
    slides: Sequence[CohortSlide]
    outcome: Any
    recipe: Recipe | None = None
    patches: Path | PatchSet | None = None
    omics: pd.DataFrame | None = None

    @property
    def reads(self) -> frozenset[Input]:
        """The kinds of input that it holds."""
        held: dict[Input, bool] = {
            "bags": any(slide.job.bag for slide in self.slides),
            "patches": isinstance(self.patches, Path),
            "pixels": any(slide.job.sets for slide in self.slides),
            "omics": self.omics is not None,
        }
        return frozenset(kind for kind, there in held.items() if there)

    @property
    def tiling(self) -> Tiling:
        return self.recipe.tiling if self.recipe else Tiling()

    @property
    def bag_origin(self) -> Mapping[str, str]:
        """What another tool's bags say of how they were made. `check` holds them to one way."""
        foreign = "bags" in self.reads and self.recipe is None
        return bag_info(_bags_of(self.slides)[0][0]).origin if foreign else {}

    def of(self, patients: Collection[str]) -> Dataset:
        """Keep these patients alone."""
        kept = set(patients)
        return replace(
            self,
            units=self.units[self.units["patient"].isin(kept)].reset_index(drop=True),
            slides=[slide for slide in self.slides if slide.patient in kept],
            omics=None if self.omics is None else self.omics[self.omics.index.isin(kept)],
        )

    def slides_of_units(self) -> list[list[int]]:
        """Give, for each unit, the positions of its slides."""
        key, positions = "slide" if "slide" in self.units else "patient", dict[str, list[int]]()
        for position, slide in enumerate(self.slides):
            name = slide.job.file.id if key == "slide" else slide.patient
            positions.setdefault(name, []).append(position)
        return [positions.get(name, []) for name in self.units[key]]

    def slide_input(self, slide: CohortSlide) -> SlideInput:
        """Open one of its slides for reading."""
        tiling = self.recipe.tiling if self.recipe else None
        return SlideInput(slide.job, tiling, read_bag=lambda: _bag(_bags_of([slide])))

    def clinical(self) -> list[dict[str, Any]]:
        """Give each unit's clinical and subgroup values, by the table's column names."""
        named = {
            column.removeprefix(kind): self.units[column].tolist()
            for kind in (SUBGROUP, CLINICAL)
            for column in self.units
            if column.startswith(kind)
        }
        return [{name: own[row] for name, own in named.items()} for row in range(len(self.units))]

    def cases(self) -> Iterator[Case]:
        """Give each unit's inputs, without its labels. Labelled tiles all come as one case."""
        if self.patches is not None:
            yield Case(self.units["tile"].iloc[0], tiles=self.tiles())
            return
        names = self.units["slide" if "slide" in self.units else "patient"]
        for name, patient, positions, clinical in zip(
            names, self.units["patient"], self.slides_of_units(), self.clinical(), strict=True
        ):
            slides = [self.slide_input(self.slides[position]) for position in positions]
            omics = None if self.omics is None else self.omics.loc[patient]
            yield Case(name, slides, clinical=clinical, omics=omics)

    @cached_property
    def _bags(self) -> dict[str, Bags]:
        bags = dict[str, Bags]()
        for slide in self.slides:
            bags[slide.patient] = bags.get(slide.patient, ()) + _bags_of([slide])
        return bags

    def bag(self, patient: str) -> np.ndarray:
        """Read the features of all of a patient's slides. A cohort that may fit is cached."""
        # Passing over a larger one would push each bag out of the cache before its next turn.
        read = _read if self._float32_bytes > 2 * _BAG_CACHE_BYTES else _bag
        return read(self._bags[patient])

    def bag_means(self) -> np.ndarray:
        """Average each unit's bag."""
        return np.array([_bag_mean(self._bags[patient]) for patient in self.units["patient"]])

    def slide_means(self) -> np.ndarray:
        """Average each slide's bag."""
        return np.array([_bag_mean(_bags_of([slide])) for slide in self.slides])

    @cached_property
    def _float32_bytes(self) -> int:
        width = bag_info(_bags_of(self.slides)[0][0]).width
        return 4 * width * sum(slide.job.tiles for slide in self.slides)

    def sample(self, patient: str, most: int, rng: np.random.Generator) -> np.ndarray:
        """Draw up to about `most` of a patient's tiles. Of a huge cohort, only they are read."""
        if self._float32_bytes > _BAG_CACHE_BYTES:
            return sample_features([path for path, _ in self._bags[patient]], most, rng)
        return some_tiles(self.bag(patient), most, rng)

    def tiles(self) -> Sequence[np.ndarray]:
        """Give each unit's labelled tile, which is read when it is indexed."""
        assert self.patches is not None
        stored = np.load(self.patches, "r") if isinstance(self.patches, Path) else self.patches
        return _Tiles(stored, self.units["patch"].to_numpy())

    def patch_set(self, name: str) -> PatchSet:
        """Open what `Method.extract_patches` cut from these slides, in their order."""
        files = [str(slide.job.sets[name]) for slide in self.slides]
        return PatchSet(files, [slide.patient for slide in self.slides])

    def contents(self) -> list[tuple[str, str]]:
        """List the patient and the hash of each slide, bag or tile."""
        tiles = zip(self.units["patient"], self.units.get("digest", ()), strict=False)
        return [*((slide.patient, slide.job.digest) for slide in self.slides), *tiles]

    @cached_property
    def unit_content(self) -> pd.Series:
        """For each unit, a hash of the files and omics behind it."""
        if "digest" in self.units:
            return self.units["digest"]
        files = pd.DataFrame(self.contents(), columns=["patient", "digest"]).groupby("patient")
        content = self.units["patient"].map(files["digest"].agg(lambda own: digest(sorted(own))))
        if self.omics is None:
            return content
        rows = np.ascontiguousarray(self.omics.loc[self.units["patient"]])
        return content.astype(str) + [xxhash.xxh3_64_hexdigest(row.tobytes()) for row in rows]

    def digest(self, patch_set: str | None = None) -> str:
        """Hash all that a method can learn from, or one patch set, wherever its files lie."""
        if patch_set and "pixels" in self.reads:
            return digest(
                [(slide.job.sets[patch_set].name, slide.patient) for slide in self.slides]
            )
        omics = [] if self.omics is None else [list(self.omics), self.unit_content.tolist()]
        return digest(
            [
                table_digest(self.units.drop(columns="patch", errors="ignore")),
                [(slide.patient, slide.key) for slide in self.slides],
                self.outcome.to_json(),
                self.recipe.identity() if self.recipe else None,
                *omics,
            ]
        )
