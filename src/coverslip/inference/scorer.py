"""From one patient's slides, bags or omics to a row of results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from coverslip.contract.covariates import implausible
from coverslip.contract.method import Overlay, SlideScore
from coverslip.contract.slide_input import SlideInput
from coverslip.core.errors import format_list
from coverslip.core.hashing import digest
from coverslip.evaluation.report_sections import grid_of, pictures_of
from coverslip.features.bags import BAG_SUFFIXES, bag_info
from coverslip.features.recipe import EncoderSettings, Recipe
from coverslip.features.store import SlideJob, SlideStore
from coverslip.reports.overlays import write_png
from coverslip.slides import qupath
from coverslip.slides.source import SlideError
from coverslip.training.saved_model import ENCODER, Model

if TYPE_CHECKING:
    from coverslip.features.encoder import Encoder

SCORED, NOT_EVALUABLE, FAILED = "scored", "not evaluable", "failed"
_LONGEST_STEM = 220  # bytes, of the 255 that a file's name may have


@lru_cache(maxsize=1)  # so that a notebook's next call does not compile it again
def _encoder(model: Model) -> "Encoder":
    from coverslip.features.encoder import Encoder

    recipe, folder = model.require_pixels(), model.folder / ENCODER
    assert recipe.encoder is not None
    settings = recipe.encoder.model_dump(include={"name", "precision", "input_px"})
    encoder = Encoder(EncoderSettings(**settings, weights=str(folder) if folder.is_dir() else None))
    loaded = Recipe(tiling=recipe.tiling, encoder=encoder.recipe)
    model.require_recipe(loaded, f"The encoder {recipe.encoder.name} found here")
    return encoder


@dataclass(frozen=True)
class Result:
    """A row of results, and the method's own tables."""

    row: dict[str, Any]
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def unfamiliar(self) -> bool:
        return bool(self.row.get("novelty", 0) > 1)


@dataclass(frozen=True)
class Scorer:
    """Takes slides to scores. With `allow_unfamiliar`, slides unlike its cohort get one.

    `corrections` has files of shapes by slide id.
    """

    model: Model
    allow_unfamiliar: bool = False
    corrections: Mapping[str, Path] = field(default_factory=dict)

    def prepare(self, job: SlideJob, store_folder: Path) -> SlideJob:
        """Tile and encode a slide as the model's recipe says, or check that a bag follows it."""
        path, reads = job.file.path, self.model.reads
        if job.status == "failed":
            return job
        try:
            if reads == {"omics"}:
                raise SlideError("this model reads omics alone. Give it a table, and no slides.")
            if path.suffix.lower() not in BAG_SUFFIXES:
                store = SlideStore(store_folder, self.model.require_pixels().tiling)
                job = store.tile(job)
                return store.embed(job, _encoder(self.model)) if "bags" in reads else job
            if "pixels" in reads or "bags" not in reads:
                raise SlideError(f"{path.name}: this model reads pixels. Give it the slide.")
            info = bag_info(path)
            self.model.require_recipe(info.recipe, path.name, info.origin)
        except SlideError as error:
            return job.failed(error)
        if not info.tiles:
            return replace(job, status="no_tissue", message="the bag is empty")
        return replace(job, bag=path, tiles=info.tiles)

    def input(self, job: SlideJob) -> SlideInput:
        """A prepared slide, as a predictor takes it."""
        recipe, plan = self.model.recipe, job.plan
        memo = plan and plan.with_name(f"{plan.stem}.{self.model.hash}.memo")
        return SlideInput(
            job, recipe.tiling if recipe else None, self.corrections.get(job.file.id), memo
        )

    def score_patient(
        self, jobs: list[SlideJob], facts: Mapping[str, Any], absent: Sequence[str] = ()
    ) -> dict[str, Any]:
        """A patient's row, from all of their slides, each with its own `result`.

        A slide that is listed and `absent`, failed or unfamiliar may be the one with the tumour,
        so the others give no score without it.
        """
        lacking = [f"no file for {format_list(absent)}"] if absent else []
        row: dict[str, Any]
        if absent and (jobs or self.model.method.needs_every_slide):
            row = {"status": FAILED, "score": np.nan, "reason": lacking[0]}
        elif not jobs and "omics" not in self.model.reads:
            row = {"status": NOT_EVALUABLE, "score": np.nan, "reason": [*lacking, "no slide"][0]}
        elif len(jobs) == 1 and jobs[0].result:
            row = jobs[0].result.row
        else:
            odd = [job.file.id for job in jobs if job.result and job.result.unfamiliar]
            doubts = [f"unlike the training cohort: {format_list(odd)}"] if odd else []
            row = self.score(jobs, facts=facts, doubts=doubts).row
            row["reason"] = "; ".join(filter(None, [*lacking, row["reason"]]))
        return {"slides": len(jobs), **row}

    def score(
        self,
        jobs: list[SlideJob],
        out: Path | None = None,
        facts: Mapping[str, Any] | None = None,
        doubts: Sequence[str] = (),
    ) -> Result:
        """Score some prepared slides together. Overlays are written into `out`."""
        jobs, notes = _without_copies(jobs)
        usable = [self.input(job) for job in jobs if job.status == "ok"]
        notes += [
            job.message if len(jobs) == 1 or job.file.id in job.message else _named(job)
            for job in jobs
            if job.message
        ]
        tiles = sum(job.tiles for job in jobs)
        row: dict[str, Any] = {"status": NOT_EVALUABLE, "score": np.nan, "tiles": tiles}
        if any(job.status == "failed" for job in jobs):
            return Result(row | {"status": FAILED, "reason": "; ".join(notes)})
        incomplete = len(usable) < len(jobs) and self.model.method.needs_every_slide
        if incomplete or not (usable or (facts and not jobs)):
            blank = [job.file.id for job in jobs if job.status != "ok" and len(jobs) > 1]
            why = " on ".join(filter(None, ["no tissue", ", ".join(blank)])) if jobs else "no data"
            return Result(row | {"reason": "; ".join([why, *notes])})
        try:
            score = self.model.predictor().score_patient(usable, facts or {})
        except SlideError as error:
            return Result(row | {"status": FAILED, "reason": str(error)})
        if out:
            for slide, overlay in zip(usable, score.overlays, strict=False):
                notes += _write_overlay(out, slide, overlay)
        notes += [
            f"damaged parts of {each.id} were left out" for each in usable if any(each.damaged)
        ]
        row["novelty"] = round(self._novelty(score), 3)
        doubts = [*doubts, *(self._doubts(tiles, row["novelty"]) if usable else []), *score.doubts]
        doubts += implausible(facts or {}, self.model.predictor().coding)
        if score.refusal:
            row |= score.row | {"score": np.nan}
        elif not doubts or self.allow_unfamiliar:
            row |= {"status": SCORED, **score.row}
        reasons = [score.refusal, *doubts, *score.notes, *notes]
        return Result(row | {"reason": "; ".join(filter(None, reasons))}, score.tables)

    def _novelty(self, score: SlideScore) -> float:
        each = score.slide_embeddings or [score.embedding]
        return float(np.fmax.reduce([self.model.unit_novelty(own) for own in each]))

    def _doubts(self, tiles: int, novelty: float) -> list[str]:
        doubts, fewest = [], self.model.manifest["fewest_tiles"]
        if tiles < fewest:
            doubts.append(f"too little tissue ({tiles} tiles; the model needs {fewest})")
        if novelty > 1:
            doubts.append(f"unlike the training cohort ({novelty:.2f} times the limit)")
        return doubts

    def table(self, rows: list[dict[str, Any]], key: str) -> pd.DataFrame:
        """Rows as a table in which each names its model."""
        table = pd.DataFrame(rows)
        if "score" not in table:
            table["score"] = np.nan
        if key == "slide" and self.model.method.needs_every_slide:  # only a patient has a stage
            table = table.drop(columns=["predicted", "risk_group", "flag"], errors="ignore")
        last = [name for name in ("tiles", "novelty", "reason") if name in table]
        table = table[[key, *(name for name in table if name not in (key, *last)), *last]]
        simulated = self.model.manifest.get("simulated", False)
        return table.assign(model=self.model.name, model_hash=self.model.hash, simulated=simulated)


def _named(job: SlideJob) -> str:
    return f"{job.file.id}: {job.message}"


def overlay_stem(slide_id: str) -> str:
    """What a slide's overlays are named after. A very long id is cut, to leave room."""
    if len(slide_id.encode()) <= _LONGEST_STEM:
        return slide_id
    start = slide_id.encode()[: _LONGEST_STEM - 9].decode(errors="ignore")
    return f"{start}~{digest(slide_id)[:8]}"


def _without_copies(jobs: list[SlideJob]) -> tuple[list[SlideJob], list[str]]:
    first: dict[str, SlideJob] = {}
    copies = [job for job in jobs if first.setdefault(job.digest or job.file.id, job) is not job]
    return [*first.values()], [f"{job.file.id} is a copy, and counts once" for job in copies]


def _write_overlay(out: Path, slide: SlideInput, overlay: Overlay) -> list[str]:
    try:
        grid = grid_of(slide, overlay)
    except SlideError as error:
        return [str(error)]
    stem = overlay_stem(slide.id)
    for name, picture in pictures_of(slide, overlay).items():
        write_png(out / f"{stem}.{name}.png", picture)
    tiles = {"tile": qupath.tile_shapes(grid, overlay.tiles)} if overlay.tiles else {}
    qupath.write_objects(out / f"{stem}.geojson", tiles | dict(overlay.objects), grid.bounds)
    return []
