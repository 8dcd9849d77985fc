"""How one kind of outcome is evaluated, whichever method predicts it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coverslip.core.errors import CoverslipError
from coverslip.reports.sections import Section
from coverslip.stats.metrics import Metric


@dataclass(frozen=True)
class Curve:
    """A line of a plot, with an optional interval at each point."""

    name: str
    x: list[float]
    y: list[float]
    low: list[float] | None = None
    high: list[float] | None = None


@dataclass(frozen=True)
class Plot:
    """Aggregate curves on the unit square."""

    name: str
    title: str
    x_label: str
    y_label: str
    curves: list[Curve]
    diagonal: bool = True


def roc(name: str, positive: np.ndarray, score: np.ndarray) -> list[Curve]:
    """The ROC curve, thinned to 300 points, if there are both kinds of row."""
    from sklearn.metrics import roc_curve

    if positive.all() or not positive.any():
        return []
    x, y, _ = roc_curve(positive, score)
    kept = np.unique(np.linspace(0, len(x) - 1, 300).astype(int))
    return [Curve(name, x[kept].tolist(), y[kept].tolist())]


def roc_plot(curves: list[Curve]) -> Plot:
    """ROC curves on one pair of axes."""
    return Plot("roc", "ROC curve", "1 − specificity", "Sensitivity", curves)


class Task(ABC):
    """Each `table` here has a row for each unit: `patient`, the outcome and the predictions."""

    chance: float  # the primary metric of a model that knows nothing; higher is better
    truth: tuple[str, ...]  # the columns of the outcome
    titles: Mapping[str, str]  # each metric's name for readers
    lower_is_better: frozenset[str]  # metrics to which a floor does not apply
    has_baselines = True
    scale = 1.0  # a large difference between two scores

    @abstractmethod
    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        """Every metric to report, the method's primary one among them."""

    @abstractmethod
    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        """How many patients have each outcome, by words that follow "patients"."""

    def events(self, table: pd.DataFrame) -> int:
        """The number of patients with the rarest outcome, which limits what can be known."""
        return min(self.counts(table).values())

    def unanswered(self, table: pd.DataFrame) -> pd.Series:
        """Which rows the model declined to score."""
        return table["score"].isna()

    def worst_answers(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Ways to be wrong in every row: the worst for the primary metric, and then for others."""
        raise CoverslipError("A method that declines to score must say what a wrong answer is.")

    def each_way_wrong(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """The table with each of `worst_answers` where there was no answer."""
        if not (declined := self.unanswered(table)).any():
            return [table]
        return [
            table.assign(
                **{k: table[k].mask(declined, worst[k].to_numpy()) for k in worst if k in table}
            )
            for worst in self.worst_answers(table)
        ]

    def with_unanswered_wrong(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with the worst answer where there was none, so that declining cannot help."""
        return self.each_way_wrong(table)[0]

    def needs(self, units: pd.DataFrame) -> dict[str, np.ndarray]:
        """Kinds of unit that training needs a few of, beyond each outcome: words, and a mask."""
        return {}

    def pooled(self, table: pd.DataFrame) -> pd.DataFrame:
        """All held-out rows, in a form in which any small group of them can be judged."""
        return table

    def baseline(
        self, train: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame
    ) -> pd.DataFrame:
        """Predict for `new` by a linear model fitted to `inputs`, which may have no columns."""
        raise NotImplementedError

    @abstractmethod
    def plots(self, table: pd.DataFrame) -> list[Plot]:
        """Curves for the report and for `dvc plots`."""

    @abstractmethod
    def example_patients(self, table: pd.DataFrame) -> list[str]:
        """A few patients worth explaining."""

    def format_prediction(self, row: pd.Series) -> str:
        """One unit's prediction, in a few words."""
        called = [str(row[name]) for name in ("predicted", "decision") if name in row]
        return f"{row['score']:.3f}" + (f" ({', '.join(dict.fromkeys(called))})" if called else "")

    def describe(self, row: pd.Series) -> str:
        """One unit's outcome and prediction, for a caption."""
        facts = ", ".join(f"{name} {row[name]}" for name in self.truth)
        return f"Patient {row['patient']}: {facts}; predicted {self.format_prediction(row)}."

    def sections(self, table: pd.DataFrame) -> Iterable[Section]:
        """More for the report."""
        return ()

    def calibration(self, table: pd.DataFrame) -> tuple[float, float] | None:
        """The calibration error, and how large chance alone could make it in so many rows."""
        return None
