"""The report's sections on stages, deposits, other readings and prognosis."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from coverslip.contract.dataset import Dataset
from coverslip.contract.trained_model import TrainedModel
from coverslip.methods.nodal_burden.comparison import LEVELS
from coverslip.methods.nodal_burden.outcome import READING
from coverslip.methods.nodal_burden.predictor import OTHER_THRESHOLDS
from coverslip.reports import plots
from coverslip.reports.sections import Figure, Section
from coverslip.stats.froc import FALSE_POSITIVES, froc_curve, froc_score
from coverslip.stats.intervals import bootstrap
from coverslip.stats.metrics import binary_auc
from coverslip.tasks.estimates import metrics_table
from coverslip.tasks.survival.marker_analysis import Marker, prognosis_sections


def _stage_names(model: TrainedModel, counts: pd.Series) -> pd.Series:
    names = pd.CategoricalDtype(model.outcome.stage_names, ordered=True)
    return counts.map(model.outcome.stage, na_action="ignore").astype(names)


def _restaging(
    model: TrainedModel, title: str, before: pd.Series, after: pd.Series, names: tuple[str, str]
) -> Figure:
    counts = pd.crosstab(
        *(
            _stage_names(model, each.dropna())
            for each in (before[after.notna()], after[before.notna()])
        ),
        dropna=False,
    )
    return Figure(plots.matrix(title, names[1], names[0], counts))


def _stages(model: TrainedModel, table: pd.DataFrame) -> Section:
    plain, settings = table[["patient", "reference"]], model.settings()
    tried = {f"{at:g}": plain.assign(score=table[f"score:{at}"]) for at in OTHER_THRESHOLDS}
    tried[f"{settings.threshold:g}"] = plain.assign(score=table["score"])
    ratios = {
        name: rows["t_mln"] for name, rows in table.dropna(subset="t_mln").groupby("predicted")
    }
    drawn = [
        _restaging(model, "N stage", table["reference"], table["score"], ("Reference", "Model")),
        Figure(plots.strips("T/MLN in each stage", "T/MLN", ratios)),
    ]
    if table["outlined_t_mln"].notna().any():
        points = {"": (table["outlined_t_mln"], table["t_mln"])}
        drawn.append(
            Figure(plots.scatter("T/MLN", "From outlines", "Model", points, identity=True))
        )
    text = (
        f"Of {len(table)} patients, {table['score'].isna().sum()} have no node that was found, and"
        f" so no stage; {(table['examined'] < settings.min_nodes).sum()} have under"
        f" {settings.min_nodes} nodes."
    )
    by_threshold = metrics_table(model.task, model.unit, dict(sorted(tried.items())))
    return Section("Stages", text, {"By threshold of tumour": by_threshold}, drawn)


def _deposits(table: pd.DataFrame) -> Iterator[Section]:
    owned = [
        (p, slide)
        for p, text in table[["patient", "details"]].dropna().to_numpy()
        for slide in json.loads(text)
    ]
    if not owned:
        return
    patients, slides = np.array([p for p, _ in owned]), [slide for _, slide in owned]
    places = np.array([slide["places"] for slide in slides], float).reshape(len(slides), -1)
    by_level = binary_auc(np.repeat([False, True], LEVELS), np.tile(np.arange(LEVELS), 2))
    has_tumour, peak = np.array([slide["slide"] for slide in slides]).T
    lesions, false = ([slide[key] for slide in slides] for key in ("lesions", "false"))
    metrics: dict[str, Any] = {
        "Tile AUC, over the map's places within nodes": lambda weights: by_level(weights @ places),
        "Slide AUC, by the highest probability": binary_auc(has_tumour > 0, peak),
        "FROC": froc_score(lesions, false),
    }
    rows = [(name, str(value)) for name, value in bootstrap(metrics, patients, 500).items()]
    curve = {"": (FALSE_POSITIVES, froc_curve(lesions, false)(np.ones((1, len(slides))))[0])}
    text = (
        f"On {len(slides)} outlined slides with {sum(map(len, lesions))} lesions. FROC follows"
        " CAMELYON16: the mean sensitivity at 0.25 to 8 false positives a slide."
    )
    figure = plots.lines("FROC", "False positives a slide", "Share of lesions found", curve)
    yield Section(
        "Deposits",
        text,
        {"Maps against outlines": pd.DataFrame(rows, columns=["metric", "value"])},
        [Figure(figure)],
    )


def _readings(model: TrainedModel, table: pd.DataFrame) -> Iterator[Section]:
    readings = {
        name.removeprefix(READING): table[name] for name in table if name.startswith(READING)
    }
    if not readings:
        return
    first, readings = next(iter(readings)), readings | {"model alone": table["score"]}
    rows, stages = [], model.task.stages  # type: ignore[attr-defined]
    for name, counts in readings.items():
        both = counts.notna() & readings[first].notna()
        more = (counts - readings[first])[both]
        moved = (stages(counts) - stages(readings[first]))[both]
        added, dropped = more.clip(0).sum(), (-more).clip(0).sum()
        rows.append((name, both.sum(), added, dropped, (moved > 0).sum(), (moved < 0).sum()))
    plain = table[["patient", "reference"]]
    columns = ["reading", "patients", "nodes added", "nodes dropped", "staged up", "staged down"]
    tables = {
        "Readings against the reference": metrics_table(
            model.task, model.unit, {n: plain.assign(score=c) for n, c in readings.items()}
        ),
        f"Changes from {first}": pd.DataFrame(rows[1:], columns=columns),
    }
    drawn = [
        _restaging(model, "Restaging", readings[first], readings[name], (first, name))
        for name in list(readings)[1:]
    ]
    yield Section("Readings", "Nodes added and dropped are net, for each patient.", tables, drawn)


def sections(model: TrainedModel, data: Dataset, everyone: pd.DataFrame) -> Iterator[Section]:
    """Yield the sections. Prognosis is over all held-out patients, by the predicted stages."""
    table = model.reported(everyone)
    if table["score"].notna().any():
        yield _stages(model, table)
        yield from _deposits(table)
        yield from _readings(model, table)
    if "time_days" in everyone:
        rows = everyone.dropna(subset=["score", "time_days", "event"])
        cutoff = model.part("cutoff").info["cutoff"]
        high = (rows["risk_group"] == "high").where(rows["t_mln"].notna())
        how = (
            "Each fold's cut-off comes from its training patients, or the study file; the"
            f" final one is {cutoff:.3g}."
        )
        marker = Marker("T/MLN", rows["t_mln"], high, how)
        yield from prognosis_sections(
            rows, marker, _stage_names(model, rows["score"]), {"micrometastasis": rows["micro"] > 0}
        )
