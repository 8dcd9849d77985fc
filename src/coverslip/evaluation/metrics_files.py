"""The files of a results folder that programs read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from coverslip.core.files import write_json
from coverslip.core.spreadsheet import write_csv
from coverslip.evaluation.summary import published
from coverslip.training.saved_model import SavedModel

_BOUNDS = ("value", "low", "high")


def _bounds(estimate: Mapping[str, Any]) -> dict[str, Any]:
    return {key: estimate[key] for key in _BOUNDS}


def write_results(
    folder: Path, model: SavedModel, table: pd.DataFrame, summary: Mapping[str, Any]
) -> None:
    """Write `predictions.csv`, and `metrics.json` and `plots/`, which hold aggregates only."""
    write_csv(folder / "predictions.csv", published(table, model.hash))
    metrics = {key: summary[key] for key in ("primary", "evaluated_on", "patients", "metrics")}
    metrics["all_held_out"] = _bounds(summary["all_held_out"])
    metrics |= {key: summary[key] for key in ("within_hospitals", "unanswered") if summary[key]}
    metrics["baselines"] = {name: _bounds(value) for name, value in summary["baselines"].items()}
    write_json(folder / "metrics.json", metrics | {"simulated": model.manifest.simulated})
    (folder / "plots").mkdir(exist_ok=True)
    for plot in summary["plots"]:
        rows = [
            (x, y, c["name"]) for c in plot["curves"] for x, y in zip(c["x"], c["y"], strict=True)
        ]
        write_csv(
            folder / "plots" / f"{plot['name']}.csv",
            pd.DataFrame(rows, columns=["x", "y", "curve"]),
        )
