"""Figures, as PNG bytes."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_COLOURS = ["#1f5fa8", "#c8501e", "#2b8a57", "#8a4fa8", "#a88a1f", "#5b6770", "#c23b72"]
_STYLE: Any = {
    "text.parse_math": False,  # a class or a hospital may have a dollar sign in its name
    "axes.prop_cycle": f"cycler(color={_COLOURS})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
styled = matplotlib.rc_context(_STYLE)


def new_axes(width: float, height: float) -> Axes:
    """Create a figure of this size in inches, and return its axes."""
    return Figure((width, height), dpi=130, layout="constrained").subplots()


def _png(axes: Axes) -> bytes:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="png")  # type: ignore[union-attr]
    return buffer.getvalue()


@styled
def curves(plot: Mapping[str, Any]) -> bytes:
    """Draw one of a task's plots, such as a ROC or calibration curve."""
    axes = new_axes(4, 4)
    low, high = plot["limits"]
    if plot["diagonal"]:
        axes.plot([low, high], [low, high], color="#aaa", linestyle=":")
    # Dashes let a curve show through one that lies on it. Estimates with intervals stand alone.
    for curve, dashes in zip(plot["curves"], cycle(["-", "--", "-.", ":"])):
        style = "o" if curve["low"] else dashes
        (line,) = axes.plot(curve["x"], curve["y"], style, label=curve["name"])
        if curve["low"]:
            axes.vlines(curve["x"], curve["low"], curve["high"], color=line.get_color(), alpha=0.4)
    margin = 0.02 * (high - low or 1)
    limits = (low - margin, high + margin)
    axes.set(title=plot["title"], xlabel=plot["x_label"], ylabel=plot["y_label"])
    axes.set(xlim=limits, ylim=limits)
    if len(plot["curves"]) > 1:
        axes.legend()
    return _png(axes)


@styled
def forest(
    rows: Mapping[str, Mapping[str, Any]], label: str, reference: float, log: bool = False
) -> bytes:
    """Draw a forest plot: estimates with their intervals, against a reference line."""
    axes = new_axes(7, 0.9 + 0.32 * len(rows))
    axes.axvline(reference, color="#aaa", linestyle=":")
    for position, row in enumerate(rows.values()):
        if row["low"] is not None:
            axes.hlines(position, row["low"], row["high"], color=_COLOURS[0])
        axes.plot(row["value"], position, "s", color=_COLOURS[0])
    axes.set_yticks(np.arange(len(rows)), list(rows))
    if log:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6))
    return _png(axes)


@styled
def learning(title: str, curve: Sequence[Mapping[str, float]]) -> bytes:
    """Plot the training and validation losses by epoch."""
    axes = new_axes(4, 3)
    for key, label in (("train_loss", "training"), ("val_loss", "validation")):
        if rows := [row for row in curve if key in row]:
            axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title=title, xlabel="Epoch", ylabel="Loss")
    axes.legend()
    return _png(axes)


Points = Mapping[str, tuple[Any, Any]]  # x and y by the name of their series


def finished(axes: Axes, title: str, x_label: str, y_label: str, legend: bool) -> bytes:
    """Label a figure, and return it as PNG bytes."""
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    if legend:
        axes.legend(fontsize=8)
    return _png(axes)


@styled
def scatter(
    title: str,
    x_label: str,
    y_label: str,
    series: Points,
    identity: bool = False,
    levels: Sequence[float] = (),
    near_zero: bool = False,
) -> bytes:
    """Draw a scatter plot, with an optional `identity` line or horizontal `levels`.

    `near_zero` uses symlog axes, which spread out the range from 0 to 2.
    """
    axes = new_axes(4, 4)
    for name, (x, y) in series.items():
        axes.scatter(x, y, 14, alpha=0.7, linewidths=0, label=name)
    for level in levels:
        axes.axhline(level, color="#aaa", linestyle=":")
        if identity:
            axes.axvline(level, color="#aaa", linestyle=":")
    if near_zero:
        for axis, scale in ((axes.xaxis, axes.set_xscale), (axes.yaxis, axes.set_yscale)):
            scale("symlog", linthresh=2)
            axis.set_ticks([0, 1, 5, 10, 50, 100], ["0", "1", "5", "10", "50", "100"])
    if identity:
        ends = [min(axes.dataLim.x0, axes.dataLim.y0), max(axes.dataLim.x1, axes.dataLim.y1)]
        axes.plot(ends, ends, color="#aaa", linewidth=1, zorder=0)
    return finished(axes, title, x_label, y_label, len(series) > 1)


@styled
def lines(title: str, x_label: str, y_label: str, series: Points) -> bytes:
    """Draw a line plot with a line for each series."""
    axes = new_axes(4, 3.4)
    for name, (x, y) in series.items():
        axes.plot(x, y, marker=".", label=name)
    axes.update_datalim([(axes.dataLim.x0, 0)])
    axes.autoscale_view()
    return finished(axes, title, x_label, y_label, len(series) > 1)


@styled
def matrix(title: str, x_label: str, y_label: str, counts: pd.DataFrame) -> bytes:
    """Draw a table of counts as a shaded grid, such as a confusion matrix."""
    axes = new_axes(1.9 + 0.55 * counts.shape[1], 1.4 + 0.5 * len(counts))
    values = counts.to_numpy()
    axes.imshow(values, cmap="Blues", vmin=0, vmax=1.8 * values.max(initial=1), aspect="auto")
    for (row, column), count in np.ndenumerate(values):
        axes.text(column, row, str(count), ha="center", va="center")
    axes.set_xticks(range(counts.shape[1]), counts.columns, fontsize=8, rotation=30, ha="right")
    axes.set_yticks(range(len(counts)), counts.index, fontsize=8)
    return finished(axes, title, x_label, y_label, False)


@styled
def strips(
    title: str, x_label: str, rows: Mapping[str, Any], shades: Mapping[str, Any] | None = None
) -> bytes:
    """Draw a strip plot with each row's median, or with points coloured by `shades` (0 to 1)."""
    axes, rng = new_axes(5, 1.2 + 0.27 * len(rows)), np.random.default_rng(0)
    for position, (name, values) in enumerate(rows.items()):
        heights = position + rng.uniform(-0.3, 0.3, len(values))
        colours: Any = matplotlib.colormaps["coolwarm"](shades[name]) if shades else _COLOURS[0]
        axes.scatter(values, heights, 9, color=colours, alpha=0.8, linewidths=0)
        if len(values) and not shades:
            axes.vlines(np.median(values), position - 0.4, position + 0.4, "#222")
    axes.set_yticks(range(len(rows)), list(rows), fontsize=8)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    return finished(axes, title, x_label, "", False)


@styled
def bars(
    title: str, x_label: str, names: Sequence[str], values: np.ndarray, shades: np.ndarray
) -> bytes:
    """Draw a horizontal bar for each name, coloured by `shades` (0 to 1)."""
    axes = new_axes(5, 1.2 + 0.22 * len(names))
    axes.barh(names, values, color=matplotlib.colormaps["coolwarm"](shades), edgecolor="#888")
    axes.axvline(0, color="#222", linewidth=1)
    axes.invert_yaxis()
    axes.tick_params("y", labelsize=8)
    return finished(axes, title, x_label, "", False)


@styled
def search(title: str, setting: str, trials: Sequence[tuple[Any, float]]) -> bytes:
    """Plot each trial's lowest validation loss against one setting, and circle the best."""
    axes, (values, losses) = new_axes(4, 3), zip(*trials, strict=True)
    axes.scatter(values, losses, 18)
    axes.scatter(
        *min(trials, key=lambda trial: trial[1]), s=110, facecolors="none", edgecolors=_COLOURS[1]
    )
    if all(isinstance(value, float) and value > 0 for value in values) and max(values) > 8 * min(
        values
    ):
        axes.set_xscale("log")
    return finished(axes, title, setting, "Validation loss", False)
