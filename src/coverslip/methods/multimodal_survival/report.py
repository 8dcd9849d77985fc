"""The report's sections on modalities, omics, tile deletion and cells, over held-out patients."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, ttest_ind

from coverslip.contract.case import Case
from coverslip.contract.dataset import Dataset
from coverslip.contract.slide_input import subsample
from coverslip.contract.trained_model import TrainedModel
from coverslip.core.errors import CoverslipError
from coverslip.core.progress import progress
from coverslip.methods.bag_model.report import candidate_sections
from coverslip.methods.multimodal_survival.blend import key_of
from coverslip.methods.multimodal_survival.cells import KINDS, CellCounter, composition, per_tile
from coverslip.methods.multimodal_survival.explain import importance
from coverslip.methods.multimodal_survival.predictor import RiskPredictor
from coverslip.methods.multimodal_survival.settings import BAG_MODEL, OMICS, SLIDES
from coverslip.methods.shared.highest_tiles import top_tiles
from coverslip.reports import plots
from coverslip.reports.overlays import dotted, side_by_side
from coverslip.reports.sections import Figure, Section
from coverslip.reports.survival import survival_curves
from coverslip.tasks.answers import answered
from coverslip.tasks.estimates import primary_estimate
from coverslip.tasks.survival.columns import HIGH, LOW

_BAG_MODEL_NOTE = (
    "These candidates make up the bag model, which is then blended with the Cox models. Their"
    " concordance is with martingale residuals, and is lower than a C-index."
)
_GENES_DRAWN = 15
_DELETED_FROM = 10  # patients of each fold


def _deletion(predictor: RiskPredictor, cases: Sequence[Case]) -> Iterator[tuple[float, float]]:
    """Measure how far a risk moves without its top tenth of tiles, and without a random tenth."""
    rng = np.random.default_rng(0)
    for case in (cases[row] for row in subsample(len(cases), _DELETED_FROM)):
        bag, details = np.concatenate(case.bags()), predictor.predict(case).details
        if details and len(bag) >= 10:
            orders = np.argsort(-importance(details.tiles)), rng.permutation(len(bag))
            top, at_random = (
                predictor.scores(details.inputs | predictor.of_bag(bag[o[len(bag) // 10 :]])[0])[0]
                for o in orders
            )
            (whole,) = predictor.scores(details.inputs)
            yield abs(top - whole), abs(at_random - whole)


def _modalities(model: TrainedModel, table: pd.DataFrame, net: pd.DataFrame) -> Section:
    blend, rows, drawn = model.part("blend").info[key_of(list(net))], [], []
    shares = net.abs().sum() / net.abs().sum().sum()
    for name in net:
        column = f"score:{name}"
        alone = (
            table.assign(score=table[column]).dropna(subset="score") if column in table else None
        )
        rows.append(
            (name, shares[name], "" if alone is None else str(primary_estimate(model.task, alone)))
        )
        if alone is not None:
            high = alone["score"] > alone["fold"].map(
                {f: model.part("blend", f).info[name]["median"] for f in set(alone["fold"])}
            )
            groups = pd.Series(
                pd.Categorical.from_codes(high.astype(int), [LOW, HIGH], True), alone.index
            )
            drawn.append(Figure(survival_curves(f"From {name}", alone, groups)))
    text = (
        "A modality's share is the size of its net attribution, summed over patients, against the"
        " others'. Its C-index alone is that of the score of a patient with no other input."
    )
    tables = {
        "Modalities": pd.DataFrame(rows, columns=["input", "share", "C-index alone"]),
        "Weights in the final blend": pd.DataFrame(
            blend["weights"].items(), columns=["candidate", "weight"]
        ),
    }
    return Section("Each modality", text, tables, drawn)


def _genes(attributions: pd.DataFrame, values: pd.DataFrame) -> Section:
    size = attributions.abs().mean().sort_values(ascending=False, kind="stable")
    rises = (attributions * values).sum()[size.index] > 0
    ranking = pd.DataFrame(
        {
            "rank": range(1, len(size) + 1),
            "feature": size.index,
            "mean attribution": size.to_numpy(),
        }
    )
    ranking["a high value"] = np.where(rises, "raises risk", "lowers risk")
    rows, shades = (
        {n: x[n].fillna(0).to_numpy() for n in size.index[:_GENES_DRAWN]}
        for x in (attributions, values / 4 + 0.5)
    )
    figure = plots.strips("The leading features", "Change in risk", rows, shades)
    text = (
        "Integrated Gradients, for each patient by the fold model that held them out. Features that"
        " are correlated share the credit."
    )
    caption = "A point for each patient; red is a high value."
    return Section("Omics", text, {"Omics by attribution": ranking}, [Figure(figure, caption)])


def _attributions(model: TrainedModel, data: Dataset, table: pd.DataFrame) -> Iterator[Section]:
    nets, attributions, values, gaps, changes, deletions = [], [], [], [], [], list[Any]()
    for (fold, _), rows in table.groupby(["fold", "based_on"]):
        predictor, cases = model.predictor(fold), list(data.of(set(rows["patient"])).cases())
        each = [predictor.predict(case).details.inputs for case in cases]
        inputs = {name: np.concatenate([one[name] for one in each]) for name in each[0]}
        found = predictor.attribute(inputs)
        nets.append(pd.DataFrame(found.by_modality()))
        gaps.append(found.gap)
        changes.append(found.change)
        if OMICS in inputs:
            attributions.append(pd.DataFrame(found.of[OMICS], columns=predictor.scaler.genes))
            values.append(pd.DataFrame(inputs[OMICS], columns=predictor.scaler.genes))
        deletions += _deletion(predictor, cases) if SLIDES in inputs else []
    if (net := pd.concat(nets)).shape[1] > 1:
        yield _modalities(model, table, net)
    if attributions:
        yield _genes(
            pd.concat(attributions, ignore_index=True).fillna(0),
            pd.concat(values, ignore_index=True),
        )
    missed = np.abs(np.concatenate(gaps)).sum() / np.abs(np.concatenate(changes)).sum()
    text = (
        "The attributions add up to each risk's distance from the average patient's, to"
        f" within {missed:.2%} overall."
    )
    if deletions:
        top, at_random = np.mean(deletions, axis=0)
        text += (
            f" In {len(deletions)} patients, deleting the top tenth of tiles moves the risk by"
            f" {top:.3f} on average, and deleting a random tenth by {at_random:.3f}."
        )
    yield Section("Checks of the explanations", text)


def _compared(found: pd.DataFrame, table: pd.DataFrame) -> tuple[pd.DataFrame, list[Figure]]:
    rank = table.groupby("fold")["score"].rank(pct=True).loc[found.index]
    low, high = found[rank <= 0.25], found[rank > 0.75]
    with warnings.catch_warnings(action="ignore"):  # a measure may be the same in everyone
        tests = ttest_ind(low, high, equal_var=False, nan_policy="omit")
    p = pd.Series(tests.pvalue, found.columns).astype(float)
    result = pd.DataFrame(
        {f"lowest risk (n={len(low)})": low.mean(), f"highest (n={len(high)})": high.mean(), "p": p}
    )
    result["adjusted p"] = pd.Series(false_discovery_control(p.fillna(1)), p.index).where(p.notna())
    groups = {"Lowest risk": low, "Highest risk": high}
    drawn = [
        Figure(plots.strips(name, "", {k: rows[name].dropna() for k, rows in groups.items()}))
        for name in found.columns[:3]
    ]
    return result.rename_axis("measure").reset_index(), drawn


def _cells(model: TrainedModel, data: Dataset, table: pd.DataFrame) -> Section:
    settings, rows, shown = model.settings().cells, {}, list[Figure]()
    counter = CellCounter(model.part("cells"), settings)
    pictured = model.task.example_patients(table)[::2]
    for unit in progress(
        table.sort_values("fold").itertuples(), "Counting cells", len(table), "patients"
    ):
        patient, counts = data.of([unit.patient]), []
        (case,) = patient.cases()
        values = importance(model.predictor(unit.fold).predict(case).details.tiles)
        tiles = top_tiles(case, values, settings.top_share)
        for each, (slide, corners, size0) in zip(patient.slides, tiles, strict=True):
            if len(corners) and (cells := counter.cells(slide, each.annotations(), corners, size0)):
                counts.append(per_tile(*cells, corners, size0))
                if unit.patient in pictured and slide.job.plan and slide.job.file.path.exists():
                    (tile,) = slide.read_tiles(corners[:1], size0, 256)[1]
                    xy = (cells[0] - corners[0]) * 256 / size0
                    inside = ((xy >= 0) & (xy < 256)).all(axis=1)
                    picture = side_by_side(dotted(tile, xy[inside], cells[1][inside], KINDS))
                    shown.append(Figure(picture, f"A top tile of {slide.id}, {unit.predicted}"))
        if counts:
            rows[unit.Index] = composition(np.vstack(counts), settings)
    if len(rows) < 8:
        raise CoverslipError(f"Only {len(rows)} held-out patients have cells to count.")
    found = pd.DataFrame(rows).T.sort_index()
    comparison, drawn = _compared(found, table)
    text = (
        f"In the top {settings.top_share:.0%} of the tiles of {len(found)} patients. The lowest and"
        " highest quarters by risk are compared by Welch's test, adjusted for false discovery."
        " The TIL rule is a heuristic."
    )
    each = table.loc[found.index, ["patient", "predicted"]].join(found)
    tables = {"Cells by risk": comparison, "Cells by patient": each}
    return Section("Cells in the top tiles", text, tables, drawn + shown)


def sections(model: TrainedModel, data: Dataset, table: pd.DataFrame) -> Iterator[Section]:
    """Yield the attribution sections and, given a detector or detections, the cell counts."""
    table = answered(model.task, table)
    yield from _attributions(model, data, table)
    yield from candidate_sections(model, BAG_MODEL, note=_BAG_MODEL_NOTE)
    if "bags" in data.reads and (
        model.part("cells").arrays or any(slide.annotation for slide in data.slides)
    ):
        try:
            yield _cells(model, data, table)
        except CoverslipError as error:
            yield Section("Cells in the top tiles", f"They could not be counted. {error}")
