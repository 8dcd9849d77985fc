"""From new slides, bags and table values to cases, and from their results to tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from coverslip.contract.case import Case
from coverslip.contract.slide_input import SlideInput
from coverslip.core.errors import format_list
from coverslip.features.bags import BAG_SUFFIXES, bag_info
from coverslip.features.recipe import Recipe
from coverslip.features.store import SlideJob, SlideStore
from coverslip.inference.overlay_files import write_overlay, write_quality
from coverslip.inference.scoring import FAILED, NOT_EVALUABLE, Result, score_case
from coverslip.slides.source import SlideError
from coverslip.training.saved_model import ENCODER, SavedModel

if TYPE_CHECKING:
    from coverslip.features.encoder import Encoder


@lru_cache(maxsize=1)  # so that a notebook's next call does not compile it again
def _encoder(model: SavedModel) -> Encoder:
    from coverslip.features.encoder import Encoder

    recipe, folder = model.require_pixels(), model.folder / ENCODER
    assert recipe.encoder is not None
    encoder = Encoder.restore(recipe.encoder, folder if folder.is_dir() else None)
    loaded = Recipe(tiling=recipe.tiling, encoder=encoder.recipe)
    model.require_recipe(loaded, f"The encoder {recipe.encoder.name} found here")
    return encoder


@dataclass(frozen=True)
class ScoredSlide:
    """A prepared slide, and its result alone."""

    job: SlideJob
    result: Result


def _without_copies(jobs: list[SlideJob]) -> tuple[list[SlideJob], list[str]]:
    """Keep one of each set of identical files, and gather what there is to say of them all."""
    first: dict[str, SlideJob] = {}
    copies = [job for job in jobs if first.setdefault(job.digest or job.file.id, job) is not job]
    notes = [f"{job.file.id} is a copy, and counts once" for job in copies]
    for job in (job for job in first.values() if job.message):
        named = len(first) == 1 or job.file.id in job.message
        notes.append(job.message if named else f"{job.file.id}: {job.message}")
    return [*first.values()], notes


@dataclass(frozen=True)
class Scorer:
    """Scores new slides with one model.

    Attributes:
        model: The trained model.
        store: A folder for tile plans, bags and other work.
        allow_unfamiliar: Score out-of-distribution input too.
        corrections: A reviewer's outlines, by slide id.
    """

    model: SavedModel
    store: Path
    allow_unfamiliar: bool = False
    corrections: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def prepare(self, job: SlideJob) -> SlideJob:
        """Tile and encode a slide as the model's recipe says, or check that a bag follows it."""
        path, reads = job.file.path, self.model.reads
        if job.status == "failed":
            return job
        try:
            if reads == {"omics"}:
                raise SlideError("this model reads omics alone. Give it a table, and no slides.")
            if path.suffix.lower() not in BAG_SUFFIXES:
                store = SlideStore(self.store, self.model.require_pixels().tiling)
                job = store.tile(job)
                return store.embed(job, _encoder(self.model)) if "bags" in reads else job
            if "pixels" in reads or "bags" not in reads:
                raise SlideError(f"{path.name}: this model reads pixels. Give it the slide.")
            info = bag_info(path)
            self.model.require_recipe(info.recipe, path.name, info.origin)
        except SlideError as error:
            return job.failed(error)
        quality, recipe = info.quality, self.model.recipe
        if (
            quality
            and recipe
            and (quality.declined or quality.tissue_lost > recipe.tiling.max_lost)
        ):
            return replace(job, status="declined", message=quality.why_declined, bag=path)
        if not info.tiles:
            return replace(job, status="no_tissue", message="the bag is empty")
        return replace(job, bag=path, tiles=info.tiles)

    def input(self, job: SlideJob) -> SlideInput:
        """Open a prepared slide for a predictor."""
        model, plan = self.model, job.plan
        return SlideInput(
            job,
            model.recipe.tiling if model.recipe else None,
            self.corrections.get(job.file.id),
            plan and plan.with_name(f"{plan.stem}.{model.hash}.cache"),
            lambda name, slide: model.method.extract_patches(
                name, slide, None, model.settings(), model.outcome
            ),
        )

    def score(self, jobs: list[SlideJob], values: Case, out: Path | None = None) -> Result:
        """Score prepared slides together, with a table's `values`. Overlays go into `out`."""
        jobs, notes = _without_copies(jobs)
        if any(job.status == "failed" for job in jobs):
            return Result(FAILED, notes, sum(job.tiles for job in jobs))
        if out:
            for job in jobs:
                write_quality(out, job)
        # The part of a declined slide that cannot be seen may be the one with the tumour.
        if declined := [own for job in jobs if job.status == "declined" and (own := job.quality())]:
            lost = max(own.tissue_lost for own in declined)
            return Result(NOT_EVALUABLE, notes, tissue_lost=lost)
        blank = [job.file.id for job in jobs if job.status != "ok"]
        slides = [self.input(job) for job in jobs if job.status == "ok"]
        if blank and not slides:
            return Result(NOT_EVALUABLE, ["no tissue", *notes])
        if not slides and (
            "omics" not in self.model.reads or (values.omics is None and not values.clinical)
        ):
            return Result(NOT_EVALUABLE, ["no data" if "omics" in self.model.reads else "no slide"])
        case = replace(values, slides=slides, blank_slides=blank)
        result = score_case(self.model, case, allow_unfamiliar=self.allow_unfamiliar)
        if out and (details := result.prediction.details) is not None:
            for slide, overlay in zip(
                slides, self.model.predictor().overlays(case, details), strict=False
            ):
                notes += write_overlay(out, slide, overlay)
        # Details and a slide's many embeddings are large, and a batch keeps every result.
        means = [
            np.atleast_2d(own).mean(axis=0) for own in result.prediction.embeddings if own.size
        ]
        light = replace(result.prediction, embeddings=means, details=None, tile_rows=None)
        return replace(result, reasons=[*result.reasons, *notes], prediction=light)

    def score_patient(
        self, slides: list[ScoredSlide], values: Case, absent: Sequence[str] = ()
    ) -> Result:
        """Score all of a patient's slides together.

        A slide that is listed and `absent`, has failed or is unfamiliar may be the one with the
        tumour, so the others give no score without it.
        """
        lacking = [f"no file for {format_list(absent)}"] if absent else []
        if absent and (slides or self.model.outcome.sums_over_slides):
            return Result(FAILED, lacking)
        jobs = [own.job for own in slides]
        result = slides[0].result if len(slides) == 1 else self.score(jobs, values)
        return replace(result, reasons=[*lacking, *result.reasons])


def results_table(model: SavedModel, rows: list[dict[str, Any]], key: str) -> pd.DataFrame:
    """Make a table of rows that start with `key`, in which each names its model."""
    table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=[key, "status", "score", "reason"])
    table["flag"] = [row.get("flag", "") for row in rows]
    last = [name for name in ("tiles", "tissue_lost", "novelty", "flag", "reason") if name in table]
    table = table[[key, *(name for name in table if name not in (key, *last)), *last]]
    return table.assign(model=model.name, model_hash=model.hash, simulated=model.manifest.simulated)
