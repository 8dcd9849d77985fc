"""Rows on which a model abstained from scoring. Abstaining must never improve its metrics."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from coverslip.contract.task import Task
from coverslip.stats.intervals import on_rows
from coverslip.stats.metrics import Metric


def unanswered(task: Task, table: pd.DataFrame) -> pd.Series:
    """Mark the rows without a score, unless the task's metrics already count them as misses."""
    declined = table["score"].isna()
    return (
        declined if declined.any() and task.worst_answers(table) else pd.Series(False, table.index)
    )


def answered(task: Task, table: pd.DataFrame) -> pd.DataFrame:
    """Leave the unanswered rows out."""
    return table[~unanswered(task, table)]


def each_way_wrong(task: Task, table: pd.DataFrame) -> list[pd.DataFrame]:
    """Fill the unanswered rows with each of the task's `worst_answers` in turn."""
    if not (declined := unanswered(task, table)).any():
        return [table]
    return [
        table.assign(
            **{k: table[k].mask(declined, worst[k].to_numpy()) for k in worst if k in table}
        )
        for worst in task.worst_answers(table)
    ]


def with_unanswered_wrong(task: Task, table: pd.DataFrame) -> pd.DataFrame:
    """Fill the unanswered rows with the answer that is worst for the primary metric."""
    return each_way_wrong(task, table)[0]


def over_scored(
    metrics: Callable[[pd.DataFrame], dict[str, Metric]], table: pd.DataFrame
) -> dict[str, Metric]:
    """Apply `metrics`, which need a score in every row, to the rows that have one."""
    rows = np.flatnonzero(table["score"].notna())
    found = metrics(table.iloc[rows])
    return found if len(rows) == len(table) else {k: on_rows(m, rows) for k, m in found.items()}
