"""Survival figures, as PNG bytes."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from coverslip.cohort.plausibility import YEAR_DAYS
from coverslip.reports.plots import finished, new_axes, styled
from coverslip.stats.survival import kaplan_meier, log_rank


@styled
def survival_curves(title: str, table: pd.DataFrame, groups: pd.Series) -> bytes:
    """Plot Kaplan-Meier curves of `time_days` and `event` by group, with numbers at risk."""
    years, event = table["time_days"].to_numpy() / YEAR_DAYS, table["event"].to_numpy(bool)
    names = groups.drop_duplicates().sort_values().tolist()
    axes = new_axes(5, 3.7 + 0.2 * len(names))
    end = max(float(np.quantile(years, 0.98)), 0.1)
    ticks = [t for t in MaxNLocator(5).tick_values(0, end) if t <= end]

    def write_below(text: str, row: int, tick: float | None, colour: str = "black") -> None:
        place, offset = (tick or 0, 0), (-22 if tick is None else 0, -50 - 12 * row)
        style = {"ha": "right" if tick is None else "center", "fontsize": 8, "color": colour}
        axes.annotate(text, place, offset, axes.get_xaxis_transform(), "offset points", **style)  # type: ignore[arg-type]

    for row, name in enumerate(names):
        in_group = (groups == name).to_numpy()
        fitted = kaplan_meier(years[in_group], event[in_group])
        (line,) = axes.step(
            fitted.timeline, fitted.survival_function_.iloc[:, 0], where="post", label=name
        )
        colour = str(line.get_color())
        low, high = fitted.confidence_interval_.to_numpy().T
        axes.fill_between(fitted.timeline, low, high, step="post", color=colour, alpha=0.12, lw=0)
        write_below(name, row, None, colour)
        for tick in ticks:
            write_below(str((years[in_group] >= tick).sum()), row, tick, colour)
    write_below("At risk", -1, None)
    axes.set(xlim=(0, end), ylim=(0, 1.02), xticks=ticks)
    p = log_rank(years, event, groups.astype(str).to_numpy())
    test = "" if np.isnan(p) else f" (log-rank p = {p:.2g})"
    return finished(axes, title + test, "Years", "Free of the event", True)
