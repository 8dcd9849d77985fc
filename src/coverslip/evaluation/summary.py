"""Summarising held-out predictions: every metric with its interval, beside its baselines."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from coverslip.cohort.columns import CLINICAL
from coverslip.evaluation.baselines import TITLES
from coverslip.stats.intervals import Estimate, bootstrap
from coverslip.tasks.answers import answered, unanswered, with_unanswered_wrong
from coverslip.tasks.estimates import (
    fewest_events,
    gain_over_baseline,
    group_columns,
    groups_of,
    primary_estimate,
    with_predictions,
    within_hospitals,
)
from coverslip.training.saved_model import SavedModel

_INTERNAL = ("content", "digest", "patch", "path", "test", "details")
FEWEST_EVENTS_TO_SHOW = 5


def _described(model: SavedModel, table: pd.DataFrame, counted: str) -> dict[str, Any]:
    """`events` is the number of patients with the outcome `counted`."""
    enough = fewest_events(model.task, table) >= FEWEST_EVENTS_TO_SHOW
    value = primary_estimate(model.task, table) if enough else Estimate(None)
    events = model.task.counts(table)[counted]
    return {"patients": table["patient"].nunique(), "events": events, **value.to_json()}


def summarise(
    model: SavedModel, table: pd.DataFrame, baselines: Mapping[str, pd.DataFrame]
) -> dict[str, Any]:
    """Summarise `held_out`'s table in aggregates, with no patient id in them."""
    headline = model.reported(table)
    metrics = bootstrap(model.task.metrics(headline), headline["patient"].to_numpy())
    name, pooled = model.task.primary, model.task.pooled(table)
    counts, within = model.task.counts(table), within_hospitals(model.task, table)
    counted = min(counts, key=lambda words: counts[words])
    strict = with_unanswered_wrong(model.task, headline)
    declined = int(unanswered(model.task, headline).sum())
    return {
        "primary": {"name": name, **metrics[name].to_json()},
        "model_hash": model.hash,
        "evaluated_on": "test" if model.test_set else "out-of-fold",
        "unit": model.unit,
        "units": len(headline),
        "patients": headline["patient"].nunique(),
        "events": model.task.counts(headline)[counted],
        "counted": counted,
        "unanswered": {"count": declined, **primary_estimate(model.task, strict).to_json()}
        if declined
        else None,
        "within_hospitals": within and within.to_json(),
        "chance": model.task.chance,
        "titles": TITLES | dict(model.task.titles),
        "findings": model.task.findings(answered(model.task, table)),
        "metrics": {key: value.to_json() for key, value in metrics.items()},
        "all_held_out": _described(model, table, counted),
        "folds": {fold: _described(model, rows, counted) for fold, rows in table.groupby("fold")},
        "baselines": {
            key: primary_estimate(model.task, with_predictions(headline, other)).to_json()
            | {
                "gain": gain_over_baseline(model.task, strict, other).to_json(),
                "all_held_out": primary_estimate(
                    model.task, with_predictions(table, other)
                ).to_json(),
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
        "plots": [asdict(plot) for plot in model.task.plots(answered(model.task, headline))],
    }


def published(table: pd.DataFrame, model_hash: str) -> pd.DataFrame:
    """Order the columns as predictions.csv does: `patient`, `fold`, `score`, then the rest."""
    first = ["patient", "fold", "score"]
    rest = [n for n in table if n not in (*first, *_INTERNAL) and not n.startswith(CLINICAL)]
    return table[first + rest].assign(model_hash=model_hash)
