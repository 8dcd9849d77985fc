"""Evaluating yes-or-no predictions of an event by some horizons."""

import numpy as np
import pandas as pd

from coverslip.cohort.outcomes import SurvivalOutcome
from coverslip.stats.metrics import Metric
from coverslip.stats.survival import ipcw_labels
from coverslip.tasks.survival.task import Survival, outcomes_of, survival_column


class AtHorizons(Survival):
    """`auc` is at the last horizon.

    Patients censored before it are weighed, never called negative.
    """

    def __init__(self, outcome: SurvivalOutcome) -> None:
        super().__init__(outcome)
        self._last = f"auc_{self.horizons[-1]:g}y"
        self.titles = {"auc": self.titles[self._last], **self.titles}

    def risk_at(self, table: pd.DataFrame, horizon: float) -> np.ndarray:
        own = table.get(survival_column(horizon)) if horizon != self.horizons[-1] else None
        return (table["score"] if own is None or own.isna().any() else -own).to_numpy(float)

    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        found = super().metrics(table)
        return {"auc": found.pop(self._last), **found}

    def needs(self, units: pd.DataFrame) -> dict[str, np.ndarray]:
        case, weight = ipcw_labels(*outcomes_of(units), self.horizons[-1])
        last = f"{self.horizons[-1]:g} years, the last of outcome.horizons_years"
        return {f"with the event by {last}": case, f"followed past {last}": ~case & (weight > 0)}

    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        case, weight = ipcw_labels(*outcomes_of(table), self.horizons[-1])
        last = f"{self.horizons[-1]:g} years"
        return {
            f"with the event by {last}": int(case.sum()),
            f"followed past {last}": int((~case & (weight > 0)).sum()),
        }
