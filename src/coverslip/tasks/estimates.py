"""A task's metrics over tables of predictions, with intervals from a bootstrap over patients."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from coverslip.cohort.columns import SUBGROUP
from coverslip.contract.task import Task
from coverslip.stats.intervals import (
    Estimate,
    bootstrap,
    clopper_pearson,
    difference,
    estimate,
    on_rows,
)
from coverslip.stats.metrics import Metric, mean_defined
from coverslip.tasks.answers import with_unanswered_wrong


def primary(task: Task, table: pd.DataFrame) -> Metric:
    """Give the primary metric over these rows."""
    return task.metrics(table)[task.primary]


def primary_estimate(task: Task, table: pd.DataFrame) -> Estimate:
    """Estimate the primary metric, with its bootstrap interval over patients."""
    return estimate(primary(task, table), table["patient"].to_numpy())


def gain(task: Task, table: pd.DataFrame, other: pd.DataFrame, floor: float = -np.inf) -> Estimate:
    """Estimate the paired gain over `other` predictions, whose metric is at least `floor`."""
    other_metric = primary(task, with_predictions(table, other))
    metric = difference(
        primary(task, table), lambda weights: np.maximum(other_metric(weights), floor)
    )
    return estimate(metric, table["patient"].to_numpy())


def gain_over_baseline(task: Task, table: pd.DataFrame, baseline: pd.DataFrame) -> Estimate:
    """Estimate the paired gain over a baseline, which counts as chance if it is below chance.

    Pooling folds of unlike prevalence, as hospitals are, drives a weak baseline below chance.
    """
    return gain(task, table, baseline, task.chance)


def with_predictions(table: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Put another model's predictions, matched by index, in place of the table's own."""
    return table.assign(**{name: other.loc[table.index, name] for name in other})


def group_columns(table: pd.DataFrame) -> dict[str, str]:
    """Name the subgroup columns, each with its title."""
    columns = {name: name.removeprefix(SUBGROUP) for name in table if name.startswith(SUBGROUP)}
    return ({"site": "Hospital"} if "site" in table else {}) | columns


def groups_of(table: pd.DataFrame, column: str) -> pd.Series:
    """Give each row's subgroup; rows without a value form one of their own."""
    return table[column].fillna("not recorded")


def within_hospitals(task: Task, table: pd.DataFrame) -> Estimate | None:
    """Estimate the primary metric within hospitals, where knowing the hospital cannot raise it.

    It is a mean over hospitals, each weighted by its patients outside its commonest outcome, and
    None unless there are several.
    """
    if "site" not in table or (sites := groups_of(table, "site")).nunique() < 2:
        return None
    table, metrics, sizes = task.pooled(with_unanswered_wrong(task, table)), [], []
    for rows in table.groupby(sites).indices.values():
        counts = sorted(task.counts(table.iloc[rows]).values())
        if size := sum(counts[:-1] or counts):
            metrics.append(on_rows(primary(task, table.iloc[rows]), rows))
            sizes.append(size)
    if not metrics:
        return Estimate(None)
    found = estimate(mean_defined(metrics, sizes), table["patient"].to_numpy())
    # No resample of a perfect result is imperfect, so it takes the Clopper-Pearson bound.
    return clopper_pearson(sum(sizes), sum(sizes)) if found.low == 1 else found


def metrics_table(task: Task, unit: str, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Tabulate every metric with its interval, in a column for each of some tables."""
    columns = {}
    for name, rows in tables.items():
        found = bootstrap(task.metrics(rows), rows["patient"].to_numpy())
        shown = {task.titles[key]: str(value) for key, value in found.items()}
        columns[name] = {f"{unit.capitalize()}s": str(len(rows))} | shown
    return pd.DataFrame(columns).rename_axis("metric").reset_index()


def fewest_events(task: Task, table: pd.DataFrame) -> int:
    """Count the patients with the rarest outcome, which limits what can be known."""
    return min(task.counts(table).values())
