"""Scoring new slides, or bags, with a trained model."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from coverslip.cohort.assembly import patient_in
from coverslip.core.errors import CoverslipError
from coverslip.core.files import private_folder
from coverslip.core.settings import capturing
from coverslip.core.spreadsheet import write_csv
from coverslip.features.bags import BAG_SUFFIXES, bag_info, read_grid
from coverslip.features.recipe import EncoderSettings, Recipe
from coverslip.features.store import SlideJob, SlideStore, each_slide, start_job
from coverslip.methods.dataset import SlideInput
from coverslip.methods.model import ENCODER, Model
from coverslip.reports.overlays import heatmap, write_png
from coverslip.slides import qupath
from coverslip.slides.discovery import SLIDE_SUFFIXES, SlideFile, find_slides
from coverslip.slides.reading import TileStream
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import TilePlan

if TYPE_CHECKING:
    from coverslip.features.encoder import Encoder

SCORED, NOT_EVALUABLE, FAILED = "scored", "not evaluable", "failed"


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


class Scorer:
    """Takes slides to scores. With `allow_unfamiliar`, slides unlike its cohort get one."""

    def __init__(self, model: Model, allow_unfamiliar: bool = False) -> None:
        self.model, self._allow_unfamiliar = model, allow_unfamiliar
        self._takes_bags = "bags" in model.method.inputs

    def prepare(self, job: SlideJob, store_folder: Path) -> SlideJob:
        """Tile and encode a slide as the model's recipe says, or check that a bag follows it."""
        path = job.file.path
        if job.status == "failed":
            return job
        try:
            if path.suffix.lower() not in BAG_SUFFIXES:
                store = SlideStore(store_folder, self.model.require_pixels().tiling)
                job = store.tile(job)
                return store.embed(job, _encoder(self.model)) if self._takes_bags else job
            if not self._takes_bags:
                raise SlideError(f"{path.name}: this model reads pixels. Give it the slide.")
            info = bag_info(path)
            self.model.require_recipe(info.recipe, path.name)
        except SlideError as error:
            return job.failed(error)
        if not info.tiles:
            return replace(job, status="no_tissue", message="the bag is empty")
        return replace(job, bag=path, tiles=info.tiles)

    def score(self, jobs: list[SlideJob], out: Path | None = None) -> dict[str, Any]:
        """One row for one patient's prepared slides. Overlays are written into `out`."""
        usable = [job for job in jobs if job.status == "ok"]
        notes = [job.message for job in jobs if job.message]
        row = {"status": NOT_EVALUABLE, "score": np.nan, "tiles": sum(j.tiles for j in usable)}
        if any(job.status == "failed" for job in jobs):
            return row | {"status": FAILED, "reason": "; ".join(notes)}
        if not usable:
            return row | {"reason": "; ".join(["no tissue", *notes])}
        try:
            with ExitStack() as stack:
                inputs = [self._input(job, stack) for job in usable]
                score = self.model.predictor().score(inputs)
        except SlideError as error:
            return row | {"status": FAILED, "reason": str(error)}
        for job, given, values in zip(usable, inputs, score.tiles, strict=True) if out else ():
            notes += _write_overlays(out, job, given, values)  # type: ignore[arg-type]
        row["novelty"] = round(float(np.median(self.model.novelty(score.embedding))), 3)
        doubts = self._doubts(row["tiles"], row["novelty"])  # type: ignore[arg-type]
        if not doubts or self._allow_unfamiliar:
            row |= {"status": SCORED, **score.row}
        return row | {"reason": "; ".join(doubts + notes)}

    def _doubts(self, tiles: int, novelty: float) -> list[str]:
        doubts, fewest = [], self.model.manifest["fewest_tiles"]
        if tiles < fewest:
            doubts.append(f"too little tissue ({tiles} tiles; the model needs {fewest})")
        if novelty > 1:
            doubts.append(f"unlike the training cohort ({novelty:.2f} times the limit)")
        return doubts

    def _input(self, job: SlideJob, stack: ExitStack) -> SlideInput:
        if self._takes_bags or job.plan is None:
            return SlideInput(job.bag)
        tiling, slide = self.model.require_pixels().tiling, stack.enter_context(job.open())
        return SlideInput(tiles=TileStream(slide, TilePlan.load(job.plan), tiling, tiling.tile_px))

    def table(self, rows: list[dict[str, Any]], key: str) -> pd.DataFrame:
        """Rows as a table in which each names its model."""
        table = pd.DataFrame(rows)
        last = [name for name in ("tiles", "novelty", "reason") if name in table]
        table = table[[key, *(name for name in table if name not in (key, *last)), *last]]
        simulated = self.model.manifest.get("simulated", False)
        return table.assign(model=self.model.name, model_hash=self.model.hash, simulated=simulated)


def _write_overlays(
    out: Path, job: SlideJob, given: SlideInput, values: Mapping[str, np.ndarray]
) -> list[str]:
    try:
        grid = given.tiles.grid if given.tiles else read_grid(job.bag or job.file.path)
    except SlideError as error:
        return [str(error)]
    picture = TilePlan.load(job.plan).thumbnail if job.plan else None
    for name, value in values.items():
        write_png(out / f"{job.file.id}.{name}.png", heatmap(picture, grid, name, value))
    qupath.write_tiles(out / f"{job.file.id}.geojson", grid, values)
    return []


def predict(
    model: Model,
    slides: Iterable[Path | str] | Path | str,
    out: Path | str,
    slide_mpp: float | Mapping[str, float] | None = None,
    patient_from_slide: str | None = None,
    allow_unfamiliar: bool = False,
) -> pd.DataFrame:
    """Score slides or bags, and write `predictions.csv`, heatmaps and GeoJSON into `out`.

    Returns a row for each slide. Where file names give patients, by `patient_from_slide` or the
    training study's pattern, `patients.csv` pools each patient's slides.
    """
    files, out = find_slides(slides, slide_mpp, SLIDE_SUFFIXES + BAG_SUFFIXES), Path(out)
    if any(file.path.parent == out.absolute() for file in files):
        raise CoverslipError(f"{out} holds the slides. Choose another folder for the results.")
    if (out / "metrics.json").exists():
        raise CoverslipError(f"{out} holds an evaluation's predictions. Choose another folder.")
    try:
        patient_from_slide = patient_from_slide and capturing(patient_from_slide)
    except ValueError as error:
        raise CoverslipError(f"The pattern '{patient_from_slide}': {error}.") from None
    pattern = patient_from_slide or model.manifest.get("patient_from_slide")
    scorer, patients = Scorer(model, allow_unfamiliar), dict[str, list[SlideJob]]()
    private_folder(out)

    def work(file: SlideFile) -> dict[str, Any]:
        job = scorer.prepare(start_job(file), out / ".store")
        if patient := pattern and patient_in(file.id, pattern):
            patients.setdefault(patient, []).append(job)
        return {
            "slide": file.id,
            **({"patient": patient} if pattern else {}),
            **scorer.score([job], out),
        }

    table = scorer.table(each_slide(work, files, "Scoring"), "slide")
    write_csv(out / "predictions.csv", table)
    (out / "patients.csv").unlink(missing_ok=True)
    if patients and model.method.unit == "patient":
        rows = [{"patient": p, "slides": len(js), **scorer.score(js)} for p, js in patients.items()]
        write_csv(out / "patients.csv", scorer.table(rows, "patient"))
    return table
