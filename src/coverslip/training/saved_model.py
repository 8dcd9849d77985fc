"""A trained model: a folder with its whole recipe and weights, and no trace of a patient's id."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.cohort import Cohort
from coverslip.cohort.splits import TEST, Fold, Split
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Setup
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Predictor
from coverslip.contract.task import Task
from coverslip.core.errors import CoverslipError
from coverslip.core.hashing import folder_digest
from coverslip.features.bags import origin_mismatch
from coverslip.features.recipe import Recipe, mismatch
from coverslip.methods.catalogue import find_method
from coverslip.slides.settings import TILING_VERSION, Tiling
from coverslip.slides.source import SlideError
from coverslip.stats.novelty import novelty
from coverslip.training import membership
from coverslip.training.manifest import Manifest
from coverslip.training.membership import Membership, pseudonyms
from coverslip.training.trainer import load_part

ENCODER, NOVELTY, TILE_NOVELTY = "encoder", "novelty.safetensors", "tile_novelty.safetensors"


def part_path(folder: Path, fold: str, part: str) -> Path:
    """Say where a model keeps one part of one fold."""
    return folder / "weights" / f"{fold}.{part}.safetensors"


class SavedModel:
    """The final model, which scores new slides, and the fold models, which let anyone recompute the
    held-out predictions.

    Args:
        folder: Where it is saved.
        name: Which registered version it is, where that is known.
        recipe: How to read slides, if not as in training.
    """

    def __init__(self, folder: Path | str, name: str = "", recipe: Recipe | None = None) -> None:
        self.folder, self.name = Path(folder), name
        self.manifest = Manifest.read(self.folder)
        self.method = find_method(self.manifest.method)
        self.unit: str = self.method.unit
        self.outcome: Any = self.method.outcome_type.parse(self.manifest.outcome, folder)
        self.task: Task = self.outcome.task()
        self.recipe = recipe or self.manifest.recipe
        self.reads = frozenset(self.manifest.reads or self.method.inputs)
        self._predictors: dict[str, Predictor[Any]] = {}

    @cached_property
    def setup(self) -> Setup:
        """What its method declares, with the final model's settings."""
        tiling = self.recipe.tiling if self.recipe else Tiling()
        return self.method.setup(self.settings(), self.outcome, self.reads, tiling)

    def __getstate__(self) -> dict[str, Any]:
        """A worker compiles its own networks."""
        return vars(self) | {"_predictors": {}}

    @cached_property
    def hash(self) -> str:
        """The hash of the folder's content, by which git names a champion."""
        return folder_digest(self.folder)

    def settings(self, fold: str = TEST) -> Any:
        """Give the `model` section that a fold was trained with."""
        return self.method.settings_type.parse(self.manifest.settings[fold], self.folder)

    def part(self, name: str, fold: str = TEST) -> Part:
        """Load one of a fold's trained parts. One that its method gained since 0.3 is empty."""
        path = part_path(self.folder, fold, name)
        return load_part(path) if self.manifest.format > 1 or path.exists() else Part()

    def predictor(self, fold: str = TEST) -> Predictor[Any]:
        """Build the model that held out this fold; by default, the final one."""
        if fold not in self._predictors:
            parts = {name: self.part(name, fold) for name in self.setup.parts}
            # A compiled network is large, so only the last fold's is kept beside the final one.
            self._predictors = {k: v for k, v in self._predictors.items() if k == TEST}
            self._predictors[fold] = self.method.load_predictor(
                parts, self.settings(fold), self.outcome
            )
        return self._predictors[fold]

    @cached_property
    def seen(self) -> Membership:
        """The record of whom it was trained on, which scoring new slides does not need."""
        return self.require_membership()

    def require_membership(self) -> Membership:
        """Read the record of its training patients, and check it against the manifest's hash."""
        if self.manifest.seen is None:  # format 1 kept it inside
            return Membership.read(self.folder / membership.FILE)
        path = self.folder.with_name(membership.FILE)
        if path.is_file() and (record := Membership.read(path)).hash == self.manifest.seen:
            return record
        raise CoverslipError(
            f"The record of whom {self.name or 'the model'} was trained on, {membership.FILE}, is"
            " missing or changed. Run `dvc pull` or `dvc repro` in its project."
        )

    def members(self, fold: str, side: str) -> set[str]:
        """Give the pseudonyms of a fold's `train` or `held_out` patients."""
        return set(self.seen.folds[fold][side])

    @property
    def test_set(self) -> set[str]:
        """The pseudonyms of the test set."""
        return self.members(TEST, "held_out")

    def trained_on(self, data: Dataset | Cohort) -> set[str]:
        """Find the final model's training patients in `data`, by id or by file content."""
        train, content = self.members(TEST, "train"), set(self.seen.content)
        patients = data.units["patient"].unique()
        by_id = {p for p, name in zip(patients, pseudonyms(patients), strict=True) if name in train}
        return by_id | {patient for patient, digest in data.contents() if digest in content}

    def reported(self, table: pd.DataFrame) -> pd.DataFrame:
        """Keep the test set's rows of some held-out predictions, or all if there is no test set."""
        return table[table["fold"] == TEST] if self.test_set else table

    def used_settings(self) -> dict[str, Any]:
        """Give the final model's settings, less those of parts that were never trained."""
        idle, used = set[str](), set[str]()
        for name, spec in self.setup.parts.items():
            trained = spec.enabled and name not in self.manifest.reused
            (used if trained else idle).update(spec.settings)
        return {k: v for k, v in self.manifest.settings[TEST].items() if k not in idle - used}

    def require_recipe(
        self, found: Recipe | None, what: str, origin: Mapping[str, str] | None = None
    ) -> None:
        """Refuse tiles or features that were made in another way.

        `origin` is what another tool's bags say of how they were made. A model from before
        a change of tiling takes today's tiles as well as its own, since it reads raw slides so.
        """
        wanted = self.recipe
        if wanted and found and wanted.tiling_version < found.tiling_version:
            wanted = wanted.upgraded()
        theirs = origin_mismatch(self.manifest.bag_origin, origin or {})
        if difference := mismatch(wanted, found) or theirs:
            raise SlideError(f"{what}: not made as this model's training data was ({difference}).")

    def require_pixels(self) -> Recipe:
        """Give the recipe that leads from a raw slide to this model's input."""
        if self.recipe is None:
            raise SlideError(
                "this model was trained on another tool's features, so it cannot read slides."
                " Give it bags made by that same tool."
            )
        if self.recipe.tiling_version > TILING_VERSION:
            raise CoverslipError("This model needs a newer Coverslip's tiling. Upgrade Coverslip.")
        return self.recipe

    @cached_property
    def _reference(self) -> Part:
        return load_part(self.folder / NOVELTY)

    def novelty(self, embeddings: np.ndarray) -> np.ndarray:
        """Measure each row's distance from the training data: above 1 is out of distribution."""
        if not np.size(embeddings) or not self._reference.arrays:
            return np.array([np.nan])
        return novelty(self._reference.arrays, np.atleast_2d(embeddings))

    @cached_property
    def tile_reference(self) -> Mapping[str, np.ndarray]:
        """A summary of the tiles in the training bags; empty if it read none, or is of format 1."""
        path = self.folder / TILE_NOVELTY
        return load_part(path).arrays if path.exists() else {}

    def split_of(self, data: Dataset) -> Split:
        """Say which of a cohort's patients each fold trained on, and which it may score.

        The final model scores everyone whom it never saw, patients added since included.
        """
        patients, seen = sorted(set(data.units["patient"])), self.trained_on(data)
        named = list(zip(patients, pseudonyms(patients), strict=True))
        folds = {}
        for fold in self.seen.folds:
            train, held = self.members(fold, "train"), self.members(fold, "held_out")
            scored = [p for p, name in named if p in seen and name in held and name not in train]
            folds[fold] = Fold(
                [p for p, name in named if name in train],
                [p for p in patients if p not in seen] if fold == TEST else scored,
            )
        return Split(folds)
