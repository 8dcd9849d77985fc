"""The columns of a survival outcome, and of its predictions."""

import numpy as np
import pandas as pd

from coverslip.cohort.plausibility import YEAR_DAYS

LOW, HIGH = "low risk", "high risk"


def survival_column(years: float) -> str:
    """Name the column of the probability of being free of the event at a horizon."""
    return f"p_event_free_{years:g}y"


def outcomes_of(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's time in years, and whether the event happened."""
    return table["time_days"].to_numpy(float) / YEAR_DAYS, table["event"].to_numpy(bool)
