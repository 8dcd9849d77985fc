"""The report's sections on workflows, subgroups, the immune filter, the networks and the stains."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.columns import SUBGROUP
from coverslip.cohort.ranges import group_names
from coverslip.contract.dataset import Dataset
from coverslip.contract.slide_input import subsample
from coverslip.contract.trained_model import TrainedModel
from coverslip.methods.cell_detection.task import f1_metrics, f1_titles, tally
from coverslip.methods.cell_detection.windows import annotated_cells
from coverslip.methods.pdl1_tps.settings import CLASSIFIERS
from coverslip.methods.pdl1_tps.task import groups
from coverslip.reports import plots
from coverslip.reports.sections import Figure, Section
from coverslip.slides import stains
from coverslip.slides.shapes import REGION, area_of
from coverslip.slides.source import SlideError
from coverslip.stats.agreement import mcnemar
from coverslip.stats.intervals import bootstrap
from coverslip.tasks.estimates import group_columns, groups_of, metrics_table

_SLIDES_PER_ASSAY, _TILES_PER_SLIDE = 12, 12
_MATCH_UM = 3.0


def _agreement(model: TrainedModel, table: pd.DataFrame) -> Section:
    scored, cutoffs = table.dropna(subset="score"), model.outcome.cutoffs
    by = (
        groups_of(scored, key)
        if (key := SUBGROUP + model.settings().assay) in scored
        else scored["fold"].str[:0]
    )
    points = {name: (rows["reference"], rows["score"]) for name, rows in scored.groupby(by)}
    gap, middle = scored["score"] - scored["reference"], (scored["score"] + scored["reference"]) / 2
    limits = [gap.mean() + k * gap.std() for k in (-1.96, 0, 1.96)]
    names = pd.CategoricalDtype(group_names(cutoffs))
    counts = pd.crosstab(
        *(scored[c].astype(names) for c in ("reference_group", "predicted")), dropna=False
    )
    drawn = [
        plots.scatter("Scores", "Reference", "Model", points, True, cutoffs, near_zero=True),
        plots.scatter(
            "Bland-Altman",
            "Mean of the two",
            "Model less reference",
            {"": (middle, gap)},
            levels=limits,
        ),
        plots.matrix("Groups", "Model", "Reference", counts),
    ]
    text = (
        f"The model differs from the reference by {limits[1]:.1f} on average, with limits of"
        f" agreement of {limits[0]:.1f} to {limits[2]:.1f}. Of {len(table)} slides,"
        f" {len(table) - len(scored)} are not evaluable and"
        f" {(table['flag'].fillna('') != '').sum()} are flagged for review."
    )
    return Section("Agreement", text, figures=[Figure(png) for png in drawn])


def _workflows(model: TrainedModel, tables: Mapping[str, pd.DataFrame]) -> Section:
    cutoffs, tests = model.outcome.cutoffs, []
    for first, second in combinations(tables, 2):
        both = tables[first]["score"].notna() & tables[second]["score"].notna()
        for cutoff in cutoffs:
            a, b = (
                (t["score"] >= cutoff) == (t["reference"] >= cutoff)
                for t in (tables[first][both], tables[second][both])
            )
            tests.append((first, second, cutoff, (a & ~b).sum(), (b & ~a).sum(), mcnemar(a, b)))
    columns = [
        "first",
        "second",
        "cut-off",
        "only the first is right",
        "only the second",
        "McNemar p",
    ]
    text = (
        "M1 counts in every tumour tile. M2 also filters tiles of negative tumour with stained"
        f" immune cells. M3 sorts quarter tiles in one step. {model.settings().workflow} is"
        " registered, as the study file chose; choosing by this table would be optimistic."
    )
    found = {
        "Workflows": metrics_table(model.task, model.unit, tables),
        "Paired tests": pd.DataFrame(tests, columns=columns),
    }
    return Section("Workflows", text, found)


def _ablation(model: TrainedModel, tables: Mapping[str, pd.DataFrame]) -> Section:
    cutoff, rows = model.outcome.cutoffs[0], []
    for name, table in tables.items():
        reference, called = (groups(table[c], (cutoff,)) for c in ("reference", "score"))
        kinds = table.get("reference_combined_group", pd.Series("any", table.index)).fillna(
            "not recorded"
        )
        for kind in sorted(set(kinds)):
            chosen = (kinds == kind) & table["score"].notna()
            wrong = [(chosen & (reference == k) & (called != k)).sum() for k in (0, 1)]
            removed = table[f"removed:{name}"][chosen].sum()
            rows.append((name, kind, (chosen & (reference == 0)).sum(), *wrong, removed))
    columns = [
        "workflow",
        "reference CPS",
        f"slides below {cutoff:g}",
        "false positives",
        "false negatives",
        "detections removed",
    ]
    text = (
        f"Errors at {cutoff:g} without a filter (M1) and with one. A filter counts a tile's"
        " positive detections as immune cells, so it can also remove true positives."
    )
    return Section(
        "The immune filter", text, {"Immune-filter ablation": pd.DataFrame(rows, columns=columns)}
    )


def _networks(model: TrainedModel, data: Dataset, table: pd.DataFrame) -> Section:
    recalls = [
        (part, name, recall)
        for part, classes in CLASSIFIERS.items()
        for name, recall in zip(classes, model.part(part).info.get("recalls", ()), strict=False)
    ]
    found = {
        "Classifiers on their validation tiles": pd.DataFrame(
            recalls, columns=["classifier", "class", "recall"]
        )
    }
    classes, rows, patients = model.settings().cells, [], []
    for fold, held in table.dropna(subset="tumour_cells").groupby("fold"):
        for each in (slide for slide in data.slides if slide.job.file.id in set(held["slide"])):
            if (shapes := each.annotations()) is not None:
                slide, region = data.slide_input(each), area_of(shapes, [REGION])
                plan, finder = slide.plan, model.predictor(fold).finder
                cells = finder.on_slide(slide, plan.coords, plan.size0, region).cells
                marked = annotated_cells(shapes, classes)
                rows.append(tally(cells, marked, classes, _MATCH_UM / plan.slide_mpp))
                patients.append(each.patient)
    if rows:
        estimates = bootstrap(f1_metrics(pd.DataFrame(rows), classes), np.array(patients))
        named = [(f1_titles(classes)[key], str(value)) for key, value in estimates.items()]
        found["Detector on held-out regions"] = pd.DataFrame(named, columns=["metric", "value"])
    text = f"{len(rows)} held-out slides have marked cells, matched within {_MATCH_UM:g} µm."
    none = "No held-out slide has marked cells, so the detector is judged only through the scores."
    return Section("The networks", text if rows else none, found)


def _densities(data: Dataset, names: pd.Series) -> dict[str, np.ndarray]:
    chosen = set(names.iloc[subsample(len(names), _SLIDES_PER_ASSAY)])
    samples = [
        stains.describe_ihc(data.slide_input(slide).sample(_TILES_PER_SLIDE)["pixels"])
        for slide in data.slides
        if slide.job.file.id in chosen
    ]
    return {stain: np.vstack([each[stain] for each in samples]) for stain in samples[0]}


def _stains(model: TrainedModel, data: Dataset) -> Iterator[Section]:
    if (key := SUBGROUP + model.settings().assay) not in data.units:
        return
    try:
        found = {name: _densities(data, rows["slide"]) for name, rows in data.units.groupby(key)}
    except SlideError as error:
        yield Section("Stains", f"They could not be measured: {error}")
        return
    rows, drawn, edges = list[Any](), [], np.linspace(0, 2.5, 26)
    commonest = data.units[key].value_counts().index[0]
    for stain, standard in found[commonest].items():
        series = {}
        for name, density in (
            (n, each[stain]) for n, each in found.items() if len(each[stain]) > 50
        ):
            strength, colour = np.linalg.norm(density, axis=1), density.mean(axis=0)
            angle = stains.angle_between(colour, standard.mean(axis=0)) if len(standard) else np.nan
            shown = ", ".join(f"{value:.2f}" for value in colour / np.linalg.norm(colour))
            rows.append((stain, name, shown, round(angle, 1), *np.quantile(strength, [0.5, 0.95])))
            series[name] = edges[1:], np.histogram(strength, edges)[0] / len(strength)
        drawn.append(Figure(plots.lines(stain, "Optical density", "Share of pixels", series)))
    columns = [
        "stain",
        "assay",
        "vector (R, G, B)",
        f"degrees from {commonest}",
        "median density",
        "95th percentile",
    ]
    text = (
        f"From pixels that show nearly one stain, on up to {_SLIDES_PER_ASSAY} slides of each"
        " assay, as the networks see them. DAB's density also reflects how positive the slides are."
    )
    yield Section("Stains", text, {"Stains by assay": pd.DataFrame(rows, columns=columns)}, drawn)


def sections(model: TrainedModel, data: Dataset, everyone: pd.DataFrame) -> Iterator[Section]:
    """Yield the sections: workflows on the headline slides, and subgroups on all held-out ones."""
    table = model.reported(everyone)
    if table["score"].notna().sum() > 1:
        yield _agreement(model, table)
    plain = table.drop(columns="combined", errors="ignore")
    tables = {
        name: plain.assign(score=table[f"score:{name}"]) for name in model.settings().workflows
    }
    if len(tables) > 1:
        yield _workflows(model, tables)
        yield _ablation(model, tables)
    by_group = {
        f"Agreement by {title}": metrics_table(
            model.task, model.unit, dict(list(everyone.groupby(groups_of(everyone, column))))
        )
        for column, title in group_columns(everyone).items()
        if everyone[column].nunique() <= 8
    }
    if by_group:
        yield Section("Each metric by subgroup", "Over all held-out slides.", by_group)
    yield _networks(model, data, everyone)
    yield from _stains(model, data)
