"""Evaluating predictions of many targets at once."""

import numpy as np
import pandas as pd

from coverslip.contract.task import Plot, Task
from coverslip.core.errors import format_list
from coverslip.stats import calibration
from coverslip.stats.fold_auc import within_fold_auc
from coverslip.stats.metrics import Metric, mean_defined, ratio_of
from coverslip.tasks.answers import over_scored
from coverslip.tasks.curves import calibration_plot
from coverslip.tasks.linear import ridge_shares
from coverslip.tasks.multilabel.columns import LABEL, PROBABILITY, labelled_targets, scored_targets
from coverslip.tasks.multilabel.results import by_target, significance

_MOST_NAMED = 3
_FEWEST_JUDGED = 3  # of each class; resamples of fewer understate an AUC's error


def _labels(table: pd.DataFrame) -> pd.DataFrame:
    """Give a column of labels for each target, under the name of its probabilities."""
    names = labelled_targets(table)
    return table[[LABEL + n for n in names]].set_axis([PROBABILITY + n for n in names], axis=1)


def _judged(table: pd.DataFrame) -> list[str]:
    """Name the targets that have enough of each class in these rows to count towards the mean."""
    names = scored_targets(table)
    labels = table[[LABEL + name for name in names]].to_numpy(float)
    rarer = np.minimum((labels == 0).sum(axis=0), (labels == 1).sum(axis=0))
    return [name for name, count in zip(names, rarer, strict=True) if count >= _FEWEST_JUDGED]


def _with_score(probabilities: pd.DataFrame) -> pd.DataFrame:
    return probabilities.assign(score=probabilities.mean(axis=1))


def _forecasts(table: pd.DataFrame) -> list[tuple[np.ndarray, np.ndarray]]:
    """Give each target's probabilities and whether each came true, where that is known."""
    return [
        (probability[known], labels[known] == 1)
        for labels, probability, _ in by_target(table).values()
        if (known := ~np.isnan(labels)).any()
    ]


class MultiLabel(Task):
    """Many targets of two classes. The primary metric is the mean AUC of all, not of the best."""

    primary, chance = "mean_auc", 0.5
    lower_is_better = frozenset({"brier"})

    def __init__(self, fdr: float) -> None:
        self.fdr = fdr
        self.titles = {"mean_auc": "Mean AUC over targets", "brier": "Brier score over all labels"}

    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        return over_scored(self._metrics, table)

    def _metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        targets = by_target(table)
        errors = np.array(
            [(labels - probability) ** 2 for labels, probability, _ in targets.values()]
        )
        return {
            "mean_auc": mean_defined([within_fold_auc(*targets[name]) for name in _judged(table)]),
            "brier": ratio_of(np.nansum(errors, axis=0), (~np.isnan(errors)).sum(axis=0)),
        }

    def pooled(self, table: pd.DataFrame) -> pd.DataFrame:
        """Pool the folds by within-fold rank, since a subgroup has too few patients in each."""
        by_fold = table.groupby("fold")[[PROBABILITY + name for name in scored_targets(table)]]
        ranks = (by_fold.rank() - 0.5) / by_fold.transform("count")
        return pd.concat([table.drop(columns=ranks.columns), ranks], axis=1).assign(fold="all")

    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        labels = table[[LABEL + name for name in _judged(table)]]
        return {
            f"with a {side} label": table["patient"][(labels == value).any(axis=1)].nunique()
            for value, side in enumerate(("negative", "positive"))
        }

    def worst_answers(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        return [_with_score(1 - _labels(table).fillna(0))]

    def baseline(
        self, train: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame
    ) -> pd.DataFrame:
        return _with_score(ridge_shares(_labels(train), inputs, new))

    def calibration(self, table: pd.DataFrame) -> tuple[float, float]:
        """Average the targets' calibration errors, and how large chance could make each."""
        each = [calibration.error_and_chance(*own) for own in _forecasts(table)]
        error, chance = np.mean(each, axis=0)
        return float(error), float(chance)

    def plots(self, table: pd.DataFrame) -> list[Plot]:
        forecast, happened = map(np.concatenate, zip(*_forecasts(table), strict=True))
        return [calibration_plot("a positive label", forecast, happened)]

    def findings(self, table: pd.DataFrame) -> dict[str, str]:
        tested = significance(table)
        found = tested["target"][tested["q"] <= self.fdr]
        return {
            "targets": f"{len(found)} of {len(tested)} beat chance over all held-out patients, at a"
            f" false discovery rate of {100 * self.fdr:g}%"
            + (f": {format_list(found, 12)}" if len(found) else "")
        }

    def format_prediction(self, row: pd.Series) -> str:
        own = row[[name for name in row.index if name.startswith(PROBABILITY)]].astype(float)
        ranked = own.sort_values(ascending=False, kind="stable").items()
        return format_list(
            (f"{n.removeprefix(PROBABILITY)} {p:.3f}" for n, p in ranked), _MOST_NAMED
        )
