"""Figures, as PNG bytes."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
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
_styled = matplotlib.rc_context(_STYLE)


def _axes(width: float, height: float) -> Axes:
    return Figure((width, height), dpi=130, layout="constrained").subplots()


def _png(axes: Axes) -> bytes:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="png")  # type: ignore[union-attr]
    return buffer.getvalue()


@_styled
def curves(plot: Mapping[str, Any]) -> bytes:
    """A task's plot."""
    axes = _axes(4, 4)
    axes.plot([0, 1], [0, 1], color="#aaa", linestyle=":")
    for curve in plot["curves"]:
        marker = "o" if curve["low"] else ""
        (line,) = axes.plot(curve["x"], curve["y"], marker=marker, label=curve["name"])
        if curve["low"]:
            axes.vlines(curve["x"], curve["low"], curve["high"], color=line.get_color(), alpha=0.4)
    limits = (-0.02, 1.02)
    axes.set(title=plot["title"], xlabel=plot["x_label"], ylabel=plot["y_label"])
    axes.set(xlim=limits, ylim=limits)
    if len(plot["curves"]) > 1:
        axes.legend()
    return _png(axes)


@_styled
def forest(rows: Mapping[str, Mapping[str, Any]], label: str, reference: float) -> bytes:
    """Estimates with their intervals, against a reference line."""
    axes = _axes(7, 0.9 + 0.32 * len(rows))
    axes.axvline(reference, color="#aaa", linestyle=":")
    for position, row in enumerate(rows.values()):
        if row["low"] is not None:
            axes.hlines(position, row["low"], row["high"], color=_COLOURS[0])
        axes.plot(row["value"], position, "s", color=_COLOURS[0])
    axes.set_yticks(np.arange(len(rows)), list(rows))
    axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6))
    return _png(axes)


@_styled
def learning(title: str, curve: Sequence[Mapping[str, float]]) -> bytes:
    """Losses by epoch."""
    axes = _axes(4, 3)
    for key, label in (("train_loss", "training"), ("val_loss", "validation")):
        if rows := [row for row in curve if key in row]:
            axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title=title, xlabel="Epoch", ylabel="Loss")
    axes.legend()
    return _png(axes)
