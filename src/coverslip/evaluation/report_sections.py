"""What a report shows beyond its metrics: a method's own analyses, and a few patients."""

from collections.abc import Iterator
from dataclasses import replace
from string import Template

import pandas as pd

from coverslip.contract.dataset import Dataset
from coverslip.core.errors import CoverslipError
from coverslip.evaluation.held_out import labelled_cases
from coverslip.inference.scoring import FAILED, score_case
from coverslip.reports.sections import Figure, Section
from coverslip.tasks.answers import answered
from coverslip.training.saved_model import SavedModel


def _examples(model: SavedModel, data: Dataset, table: pd.DataFrame) -> Iterator[Figure]:
    for patient in model.task.example_patients(table):
        row, own = table[table["patient"] == patient].iloc[0], data.of([patient])
        unit = own.units.filter(["tile", "slide"]).eq(row.filter(["tile", "slide"])).all(axis=1)
        case, _ = next(labelled_cases(model, replace(own, units=own.units[unit])))
        if (result := score_case(model, case, row["fold"], True)).status == FAILED:
            raise CoverslipError(result.reason)
        said = "; ".join(filter(None, [model.task.format_prediction(row), row.get("flag")]))
        caption = f"Patient {patient}: {model.outcome.describe(row)}; predicted {said}."
        for figure in model.predictor(row["fold"]).explain(case, result.prediction.details):
            yield Figure(figure.image, f"{figure.caption}. {caption}")


def report_sections(model: SavedModel, data: Dataset, table: pd.DataFrame) -> Iterator[Section]:
    """Analyse held-out predictions. Each patient is explained by a fold that never saw them."""
    scored = answered(model.task, model.reported(table))
    yield from model.task.sections(scored)
    yield from model.method.report_sections(model, data, table)
    title, classes = "What the model looked at", getattr(model.outcome, "classes", [""])
    text = Template(model.method.explanation).safe_substitute(first=classes[0], last=classes[-1])
    try:
        yield Section(title, text, figures=list(_examples(model, data, scored)))
    except CoverslipError as error:
        yield Section(title, f"There are no pictures to show. {error}")
