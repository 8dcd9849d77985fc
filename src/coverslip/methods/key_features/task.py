"""Evaluating yes-or-no predictions of an event by some horizons."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from coverslip.stats.metrics import Metric
from coverslip.stats.survival import ipcw_labels
from coverslip.tasks.survival.columns import outcomes_of, survival_column
from coverslip.tasks.survival.task import Survival


def horizon_groups(table: pd.DataFrame, years: float) -> dict[str, np.ndarray]:
    """Mark the patients who had the event by a horizon, and those who were followed past it."""
    case, weight = ipcw_labels(*outcomes_of(table), years)
    return {
        f"with the event by {years:g} years": case,
        f"followed past {years:g} years": ~case & (weight > 0),
    }


class AtHorizons(Survival):
    """Evaluates an event by each horizon. The primary metric, `auc`, is at the last one.

    Patients censored before it are weighted by IPCW, never called negative.
    """

    primary = "auc"

    def __init__(self, horizons: Sequence[float]) -> None:
        super().__init__(horizons)
        self._last = f"auc_{self.horizons[-1]:g}y"
        self.titles = {"auc": self.titles[self._last], **self.titles}

    def risk_at(self, table: pd.DataFrame, horizon: float) -> np.ndarray:
        free = table.get(survival_column(horizon)) if horizon != self.horizons[-1] else None
        return (table["score"] if free is None or free.isna().any() else -free).to_numpy(float)

    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        found = super().metrics(table)
        return {"auc": found.pop(self._last), **found}

    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        return {k: int(who.sum()) for k, who in horizon_groups(table, self.horizons[-1]).items()}
