"""Scoring a cohort's patients, each by a fold that never saw them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from coverslip.cohort.omics import match_case
from coverslip.cohort.splits import TEST
from coverslip.contract.case import Case
from coverslip.contract.dataset import Dataset
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.progress import log, progress
from coverslip.inference.scoring import FAILED, score_case
from coverslip.slides.shapes import REGION, area_of
from coverslip.training.saved_model import SavedModel


def labelled_cases(
    model: SavedModel, data: Dataset
) -> Iterator[tuple[Case, list[pd.DataFrame | None]]]:
    """Yield each case and, apart from it, its slides' annotations."""
    for case, positions in zip(data.cases(), data.slides_of_units(), strict=False):
        annotations = [data.slides[position].annotations() for position in positions]
        if model.unit == "region":
            case = replace(case, region=area_of(annotations[0], [REGION]))
        yield case, annotations


def _tile_rows(model: SavedModel, fold: str, data: Dataset) -> pd.DataFrame:
    (case,) = data.cases()
    result = score_case(model, case, fold, allow_unfamiliar=True)
    if (rows := result.prediction.tile_rows) is None:
        raise CoverslipError(f"The tiles cannot be scored: {result.reason}")
    if fold != TEST:
        return rows
    novelty = model.novelty(result.prediction.embeddings[0])
    return rows.assign(unfamiliar=np.broadcast_to(novelty > 1, len(rows)))


def _rows(model: SavedModel, fold: str, data: Dataset) -> pd.DataFrame:
    rows, answers = [], 0
    cases = progress(labelled_cases(model, data), "Scoring", len(data.units), f"{model.unit}s")
    for case, annotations in cases:
        result = score_case(model, case, fold, allow_unfamiliar=True)
        row = result.columns(whole_patient=True)
        if (details := result.prediction.details) is not None:
            extra = model.predictor(fold).diagnostics(case, details, annotations)
            row |= {name: value for name, value in extra.items() if name not in row}
        tested = {"unfamiliar": result.unfamiliar} if fold == TEST else {}
        rows.append(row | tested | {"reason": result.reason})
        if result.status == FAILED:
            # A damaged slide is a case without an answer. Any other failure is of the cohort's
            # own files, and a region's marked cells cannot be counted without its detections.
            if "pixels" not in model.reads or model.unit == "region":
                raise CoverslipError(f"{case.name} cannot be scored: {result.reason}")
            log.warning("%s counts as unanswered: %s", case.name, result.reason)
        answers += bool(result.prediction.row)
    if not answers:
        raise CoverslipError(f"No held-out {model.unit} can be scored: {rows[0]['reason']}")
    return pd.DataFrame(rows)


def held_out(model: SavedModel, data: Dataset) -> pd.DataFrame:
    """Give `data.units` with `content`, `fold`, and the scores of `predict --allow-unfamiliar`.

    A patient whom every fold saw has no row. The index is that of `data.units`.
    """
    model.require_recipe(data.recipe, "The cohort's data", data.bag_origin)
    if absent := (model.reads - data.reads) & {"bags", "omics"}:
        raise CoverslipError(
            f"The model reads {format_list(sorted(absent))}. Add them to the cohort."
        )
    recorded = data.outcome.columns_in(data.units)
    others = [name for name in recorded if name not in model.outcome.columns_in(data.units)]
    if others and others == recorded:
        raise CoverslipError(
            f"The cohort has none of the model's outcomes. {model.outcome.summary}".strip()
        )
    units, tables = data.units.drop(columns=others).assign(content=data.unit_content), []
    known = units.filter(data.outcome.required).notna().all(axis=1)
    folds, data = model.split_of(data).folds, replace(data, units=data.units[known])
    for name, fold in folds.items():
        rows = units[units["patient"].isin(fold.held_out) & known].assign(fold=name)
        if len(rows):
            own, covariates = data.of(set(rows["patient"])), model.predictor(name).covariates
            if own.omics is not None:
                covariates.require_genes(omics := match_case(own.omics, covariates.genes))
                own = replace(own, omics=omics)
            found = (_tile_rows if model.unit == "tile" else _rows)(model, name, own)
            tables.append(rows.join(found.set_axis(rows.index)))
    if not tables:
        raise CoverslipError("The model was trained on every one of these patients.")
    return pd.concat(tables).sort_index()
