"""Survival statistics. `event` is true where it happened, and a higher `risk` is worse."""

import numpy as np


def concordance(time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> float:
    """Harrell's C-index, a tie in risk counting a half; NaN if no two patients can be compared."""
    from lifelines.utils import concordance_index

    try:
        return float(concordance_index(time, -np.asarray(risk), event))
    except ZeroDivisionError:
        return float("nan")
