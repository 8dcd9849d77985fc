"""A trained model: a folder with its whole recipe and weights, and no trace of a patient's id."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.splits import TEST, Fold, Split
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Part, Predictor
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.files import read_json, require_format
from coverslip.core.hashing import folder_digest
from coverslip.features.bags import origin_mismatch
from coverslip.features.recipe import Recipe, mismatch
from coverslip.methods.catalogue import find_method
from coverslip.slides.settings import TILING_VERSION
from coverslip.slides.source import SlideError
from coverslip.stats.novelty import novelty
from coverslip.training import membership
from coverslip.training.membership import Membership, pseudonyms
from coverslip.training.trainer import load_part

FORMAT = 2
MANIFEST, ENCODER, NOVELTY = "model.json", "encoder", "novelty.safetensors"


def part_path(folder: Path, fold: str, part: str) -> Path:
    """Where a model keeps one part of one fold's fit."""
    return folder / "weights" / f"{fold}.{part}.safetensors"


class Model:
    """The fit that scores new slides, and the fits of the folds, which let anyone recompute the
    held-out predictions. `name` says which registered version it is, where that is known."""

    def __init__(self, folder: Path | str, name: str = "") -> None:
        self.folder, self.name = Path(folder), name
        if not (self.folder / MANIFEST).is_file():
            raise CoverslipError(f"{folder} is not a Coverslip model: it has no {MANIFEST}.")
        self.manifest: dict[str, Any] = read_json(self.folder / MANIFEST)
        require_format(self.manifest["format"], FORMAT, folder)
        self.method = find_method(self.manifest["method"])
        self.outcome: Any = self.method.parse_outcome(self.manifest["outcome"], folder)
        recipe = self.manifest["recipe"]
        self.recipe = Recipe.parse(recipe, folder) if recipe else None
        self.task = self.method.task(self.outcome)
        self.reads = frozenset(self.manifest.get("reads") or self.method.inputs)
        self._predictors: dict[str, Predictor] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker compiles its own networks."""
        return vars(self) | {"_predictors": {}}

    @cached_property
    def hash(self) -> str:
        """The hash of the folder's content, by which git names a champion."""
        return folder_digest(self.folder)

    def settings(self, fold: str = TEST) -> Any:
        """The method's settings in one fit."""
        return self.method.settings_type.parse(self.manifest["settings"][fold], self.folder)

    def part(self, name: str, fold: str = TEST) -> Part:
        """One part of one fit."""
        return load_part(part_path(self.folder, fold, name))

    def predictor(self, fold: str = TEST) -> Predictor:
        """The fit that held out this fold. By default, the one that scores new slides."""
        if fold not in self._predictors:
            parts = {name: self.part(name, fold) for name in self.method.parts}
            # A compiled network is large, so only the last fold's is kept beside the final one.
            self._predictors = {k: v for k, v in self._predictors.items() if k == TEST}
            self._predictors[fold] = self.method.load(parts, self.settings(fold), self.outcome)
        return self._predictors[fold]

    def description(self) -> dict[str, Any]:
        """The manifest for readers. Its `settings` are the final fit's, less those of parts that
        were never trained."""
        settings, keys = self.settings(), {True: set[str](), False: set[str]()}
        for name, spec in self.method.parts.items():
            trained = self.method.trains(name, settings, self.reads)
            keys[trained and name not in self.manifest.get("reused", ())].update(spec.settings)
        idle = keys[False] - keys[True]
        used = {k: v for k, v in self.manifest["settings"][TEST].items() if k not in idle}
        return self.manifest | {"settings": used}

    @cached_property
    def seen(self) -> Membership:
        """Whom it has seen. Scoring new slides does not need that."""
        return self.require_membership()

    def require_membership(self) -> Membership:
        """Read the record of whom it has seen, and check it against the model's hash of it."""
        if "seen" not in self.manifest:  # format 1 kept it inside
            return Membership.read(self.folder / membership.FILE)
        path = self.folder.with_name(membership.FILE)
        if path.is_file() and (record := Membership.read(path)).hash == self.manifest["seen"]:
            return record
        raise CoverslipError(
            f"The record of whom {self.name or 'the model'} was trained on, {membership.FILE}, is"
            " missing or changed. Run `dvc pull` or `dvc repro` in its project."
        )

    def members(self, fold: str, side: str) -> set[str]:
        """The pseudonyms of a fold's `train` or `held_out` patients."""
        return set(self.seen.folds[fold][side])

    @property
    def sealed(self) -> set[str]:
        """The pseudonyms of the test set."""
        return self.members(TEST, "held_out")

    def trained_on(self, data: Dataset) -> set[str]:
        """The patients who shaped the final fit, known by their id or by their files' content."""
        train, content = self.members(TEST, "train"), set(self.seen.content)
        patients = data.units["patient"].unique()
        seen = {p for p, name in zip(patients, pseudonyms(patients), strict=True) if name in train}
        for table in (data.slides, data.units):
            if "digest" in table:
                seen |= set(table["patient"][table["digest"].isin(content)])
        return seen

    def require_recipe(
        self, found: Recipe | None, what: str, origin: Mapping[str, str] | None = None
    ) -> None:
        """Refuse tiles or features that were made in another way.

        `origin` is what another tool's bags say of how they were made.
        """
        theirs = origin_mismatch(self.manifest.get("bag_origin", {}), origin or {})
        if difference := mismatch(self.recipe, found) or theirs:
            raise SlideError(f"{what}: not made as this model's training data was ({difference}).")

    def require_pixels(self) -> Recipe:
        """The recipe that leads from a raw slide to this model's input."""
        if self.recipe is None:
            raise SlideError(
                "this model was trained on another tool's features, so it cannot read slides."
                " Give it .h5 bags made by that same tool."
            )
        if self.recipe.tiling_version != TILING_VERSION:
            raise CoverslipError("This model needs a newer Coverslip's tiling. Upgrade Coverslip.")
        return self.recipe

    @cached_property
    def _familiar(self) -> Part:
        return load_part(self.folder / NOVELTY)

    def unit_novelty(self, embedding: np.ndarray) -> float:
        """One unit's distance from the training data: above 1 is unfamiliar, and NaN unknown."""
        if not np.size(embedding) or not self._familiar.arrays:
            return float("nan")
        return float(np.median(novelty(self._familiar.arrays, np.atleast_2d(embedding))))

    def split_of(self, data: Dataset) -> Split:
        """Each fit's training patients in `data`, and the patients that it may score.

        The final fit scores everyone whom it never saw, patients added since included.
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

    def held_out(self, data: Dataset, mark_unfamiliar: bool = False) -> pd.DataFrame:
        """`data.units` with `content`, `fold` and predictions by fits that never saw the patient.

        A patient whom every fit saw has no row. The index is that of `data.units`.
        """
        self.require_recipe(data.recipe, "The cohort's data", data.bag_origin)
        if absent := (self.reads - data.reads) & {"bags", "omics"}:
            raise CoverslipError(
                f"The model reads {format_list(sorted(absent))}. Add them to the cohort."
            )
        units, tables = data.units.assign(content=data.unit_content), []
        known = units.filter(data.outcome.required).notna().all(axis=1)
        for name, fold in self.split_of(data).folds.items():
            rows = units[units["patient"].isin(fold.held_out) & known].assign(fold=name)
            if len(rows):
                predictor, own = self.predictor(name), replace(data, units=data.units[known])
                own = own.of(set(rows["patient"]))
                prediction = predictor.predict(own.blind())
                table = predictor.compare(prediction, own)
                if mark_unfamiliar:
                    table["unfamiliar"] = [self.unit_novelty(e) > 1 for e in prediction.embedding]
                    table["unfamiliar"] |= predictor.out_of_range(own.blind().units, own.omics)
                tables.append(rows.join(table.set_axis(rows.index)))
        if not tables:
            raise CoverslipError("The model was trained on every one of these patients.")
        return pd.concat(tables).sort_index()
