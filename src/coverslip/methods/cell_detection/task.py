"""Evaluating detected cells against marked ones."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from coverslip.contract.task import Curve, Plot, Task
from coverslip.methods.cell_detection.windows import CLASS, XY
from coverslip.reports.sections import Figure, Section
from coverslip.stats.matching import matches
from coverslip.stats.metrics import Metric, mean_defined, mean_of, ratio_of

_ANY = "any class"


def tally(
    found: np.ndarray, true: np.ndarray, classes: Sequence[str], reach: float
) -> dict[str, int]:
    """Count the cells that were `found`, `marked` and `matched`, by class and over all classes.

    `displaced` matches the detections after moving them all, which is what chance would give.
    """
    pairs = {
        name: (found[found[:, CLASS] == k], true[true[:, CLASS] == k])
        for k, name in enumerate(classes)
    }
    row = {"displaced": matches(found[:, XY] + 4 * reach, true[:, XY], reach)}
    for name, (detected, marked) in ({_ANY: (found, true)} | pairs).items():
        row[f"found:{name}"], row[f"marked:{name}"] = len(detected), len(marked)
        row[f"matched:{name}"] = matches(detected[:, XY], marked[:, XY], reach)
    return row


def f1_metrics(table: pd.DataFrame, classes: Sequence[str]) -> dict[str, Metric]:
    """Compute F1 from the pooled columns of `tally`. The mean is over the classes that occur."""

    def f1(matched: str, name: str) -> Metric:
        either = table[f"found:{name}"] + table[f"marked:{name}"]
        return ratio_of(2 * table[matched].to_numpy(float), either.to_numpy(float))

    each = {f"f1_{k + 1}": f1(f"matched:{name}", name) for k, name in enumerate(classes)}

    return {
        "mean_f1": mean_defined(list(each.values())),
        "detection_f1": f1(f"matched:{_ANY}", _ANY),
        **each,
        "displaced_f1": f1("displaced", _ANY),
    }


def f1_titles(classes: Sequence[str]) -> dict[str, str]:
    """Give the titles of `f1_metrics`."""
    return {
        "mean_f1": "Mean F1 over the classes",
        "detection_f1": "Detection F1, whatever the class",
        **{f"f1_{k + 1}": f"F1 for {name}" for k, name in enumerate(classes)},
        "displaced_f1": "Detection F1 by chance, with detections displaced",
    }


class Detection(Task):
    """Evaluates detections by F1. Cells are matched one to one, and pooled over regions."""

    primary, chance = "mean_f1", 0.0
    lower_is_better = frozenset({"displaced_f1", "share_error"})

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = classes
        self.titles = f1_titles(classes) | {
            "share_error": f"Mean error in the share of {classes[-1]}"
        }

    def _true_share(self, table: pd.DataFrame) -> pd.Series:
        return table[f"marked:{self.classes[-1]}"] / table[f"marked:{_ANY}"]

    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        error = (table["score"].fillna(0) - self._true_share(table)).abs()
        share = {"share_error": mean_of(error.fillna(0).to_numpy(), error.notna().to_numpy())}
        return f1_metrics(table, self.classes) | (share if len(self.classes) > 1 else {})

    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        return {
            f"with {name} cells": table["patient"][table[f"marked:{name}"] > 0].nunique()
            for name in self.classes
        }

    def worst_answers(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Give none: where no cell is found, each marked cell already counts as missed."""
        return []

    def _each_f1(self, table: pd.DataFrame) -> pd.Series:
        return 2 * table[f"matched:{_ANY}"] / (table[f"found:{_ANY}"] + table[f"marked:{_ANY}"])

    def plots(self, table: pd.DataFrame) -> list[Plot]:
        levels, each = np.linspace(0, 1, 51), self._each_f1(table).fillna(1).to_numpy()
        curve = Curve("regions", levels.tolist(), (each >= levels[:, None]).mean(axis=1).tolist())
        y_label = "Share of regions that reach it"
        return [Plot("regions", "F1 by region", "Detection F1", y_label, [curve], False)]

    def example_patients(self, table: pd.DataFrame) -> list[str]:
        ranked = table["patient"].loc[self._each_f1(table).dropna().sort_values().index].tolist()
        return list(dict.fromkeys(ranked[-1:] + ranked[len(ranked) // 2 :][:1] + ranked[:1]))

    def format_prediction(self, row: pd.Series) -> str:
        return ", ".join(f"{row[f'cells_{name}']:.0f} {name}" for name in self.classes)

    def sections(self, table: pd.DataFrame) -> Iterator[Section]:
        from coverslip.reports import plots

        keys = ("marked", "found", "matched")
        rows = [
            (name, *(table[f"{key}:{name}"].sum() for key in keys))
            for name in (*self.classes, _ANY)
        ]
        counts = pd.DataFrame(rows, columns=["class", *keys])
        counts = counts.assign(
            precision=counts["matched"] / counts["found"],
            recall=counts["matched"] / counts["marked"],
        )
        points = {name: (table[f"marked:{name}"], table[f"found:{name}"]) for name in self.classes}
        figure = plots.scatter("Cells in each region", "Marked", "Found", points, identity=True)
        yield Section(
            "Counts", "Within the annotated regions.", {"Cells by class": counts}, [Figure(figure)]
        )
