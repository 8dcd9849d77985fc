"""Summarising held-out predictions: every figure with its interval, beside its baselines."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.columns import CLINICAL, SUBGROUP
from coverslip.cohort.splits import TEST
from coverslip.evaluation.baselines import TITLES
from coverslip.stats.intervals import (
    Estimate,
    bootstrap,
    clopper_pearson,
    difference,
    estimate,
    on_rows,
)
from coverslip.stats.metrics import Metric, mean_defined
from coverslip.training.saved_model import Model

_INTERNAL = ("content", "digest", "patch", "path", "test", "details")
FEWEST_EVENTS_TO_SHOW = 5


def reported(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """The rows that the headline figures rest on: the test set's, or all where there is none."""
    return table[table["fold"] == TEST] if model.sealed else table


def primary(model: Model, table: pd.DataFrame) -> Metric:
    """The method's primary metric over these rows."""
    return model.task.metrics(table)[model.method.primary_metric]


def primary_estimate(model: Model, table: pd.DataFrame) -> Estimate:
    """The primary metric with its interval."""
    return estimate(primary(model, table), table["patient"].to_numpy())


def gain(
    model: Model, table: pd.DataFrame, other: pd.DataFrame, floor: float = -np.inf
) -> Estimate:
    """The primary metric less a rival's, which counts as at least `floor`, on the same rows."""
    theirs = primary(model, with_predictions(table, other))
    metric = difference(primary(model, table), lambda weights: np.maximum(theirs(weights), floor))
    return estimate(metric, table["patient"].to_numpy())


def gain_over_baseline(model: Model, table: pd.DataFrame, baseline: pd.DataFrame) -> Estimate:
    """As `gain`, but a baseline below chance counts as chance.

    Pooling folds of unlike prevalence, as hospitals are, drives a weak baseline below chance.
    """
    return gain(model, table, baseline, model.task.chance)


def with_predictions(table: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """The table with another model's predictions, matched by index, in place of its own."""
    return table.assign(**{name: other.loc[table.index, name] for name in other})


def group_columns(table: pd.DataFrame) -> dict[str, str]:
    """The columns to report by, and their titles."""
    columns = {name: name.removeprefix(SUBGROUP) for name in table if name.startswith(SUBGROUP)}
    return ({"site": "Hospital"} if "site" in table else {}) | columns


def groups_of(table: pd.DataFrame, column: str) -> pd.Series:
    """Each row's group; rows without a value form one of their own."""
    return table[column].fillna("not recorded")


def within_hospitals(model: Model, table: pd.DataFrame) -> Estimate | None:
    """The primary metric among patients of the same hospital, which knowing the hospital cannot
    raise. None unless there are several.

    It is a mean over hospitals, each weighted by its patients outside its commonest outcome.
    """
    if "site" not in table or (sites := groups_of(table, "site")).nunique() < 2:
        return None
    table, metrics, sizes = model.task.pooled(model.task.with_unanswered_wrong(table)), [], []
    for rows in table.groupby(sites).indices.values():
        counts = sorted(model.task.counts(table.iloc[rows]).values())
        if size := sum(counts[:-1] or counts):
            metrics.append(on_rows(primary(model, table.iloc[rows]), rows))
            sizes.append(size)
    if not metrics:
        return Estimate(None)
    found = estimate(mean_defined(metrics, sizes), table["patient"].to_numpy())
    # No resample of a perfect result is imperfect, so it takes the exact bound instead.
    return clopper_pearson(sum(sizes), sum(sizes)) if found.low == 1 else found


def _described(model: Model, table: pd.DataFrame, counted: str) -> dict[str, Any]:
    """`events` is the number of patients with the outcome `counted`."""
    enough = model.task.events(table) >= FEWEST_EVENTS_TO_SHOW
    value = primary_estimate(model, table) if enough else Estimate(None)
    events = model.task.counts(table)[counted]
    return {"patients": table["patient"].nunique(), "events": events, **value.to_json()}


def metrics_table(model: Model, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Every metric with its interval, in a column for each of some tables."""
    columns = {}
    for name, rows in tables.items():
        found = bootstrap(model.task.metrics(rows), rows["patient"].to_numpy())
        shown = {model.task.titles[key]: str(value) for key, value in found.items()}
        columns[name] = {f"{model.method.unit.capitalize()}s": str(len(rows))} | shown
    return pd.DataFrame(columns).rename_axis("figure").reset_index()


def summarise(
    model: Model, table: pd.DataFrame, baselines: Mapping[str, pd.DataFrame]
) -> dict[str, Any]:
    """Aggregates of `Model.held_out`'s table, with no patient id in them."""
    headline = reported(model, table)
    metrics = bootstrap(model.task.metrics(headline), headline["patient"].to_numpy())
    name, pooled = model.method.primary_metric, model.task.pooled(table)
    counts, within = model.task.counts(table), within_hospitals(model, table)
    counted = min(counts, key=lambda words: counts[words])
    strict = model.task.with_unanswered_wrong(headline)
    unanswered = int(model.task.unanswered(headline).sum())
    return {
        "primary": {"name": name, **metrics[name].to_json()},
        "model_hash": model.hash,
        "evaluated_on": "test" if model.sealed else "out-of-fold",
        "unit": model.method.unit,
        "units": len(headline),
        "patients": headline["patient"].nunique(),
        "events": model.task.counts(headline)[counted],
        "counted": counted,
        "unanswered": {"count": unanswered, **primary_estimate(model, strict).to_json()}
        if unanswered
        else None,
        "within_hospitals": within and within.to_json(),
        "chance": model.task.chance,
        "titles": dict(model.task.titles) | TITLES,
        "metrics": {key: value.to_json() for key, value in metrics.items()},
        "all_held_out": _described(model, table, counted),
        "folds": {fold: _described(model, rows, counted) for fold, rows in table.groupby("fold")},
        "baselines": {
            key: primary_estimate(model, with_predictions(headline, other)).to_json()
            | {
                "gain": gain_over_baseline(model, strict, other).to_json(),
                "all_held_out": primary_estimate(model, with_predictions(table, other)).to_json(),
            }
            for key, other in baselines.items()
        },
        "groups": {
            title: {
                group: _described(model, rows, counted)
                for group, rows in pooled.groupby(groups_of(table, column))
            }
            for column, title in group_columns(table).items()
        },
        "plots": [asdict(plot) for plot in model.task.plots(headline)],
    }


def published(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """The table as predictions.csv gives it: `patient`, `fold`, `score`, then the rest."""
    first = ["patient", "fold", "score"]
    rest = [n for n in table if n not in (*first, *_INTERNAL) and not n.startswith(CLINICAL)]
    return table[first + rest].assign(model_hash=model.hash)
