"""How one kind of outcome is evaluated, whichever method predicts it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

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
    """Aggregate curves, on a square whose axes both run between `limits`."""

    name: str
    title: str
    x_label: str
    y_label: str
    curves: list[Curve]
    diagonal: bool = True
    limits: tuple[float, float] = (0, 1)


class Task(ABC):
    """How predictions of one kind of outcome are evaluated, whichever method makes them.

    Each `table` has a row for each held-out unit: `patient`, `fold`, the outcome's columns and the
    prediction's. Its `score` is NaN where the model declined.

    Attributes:
        primary: The metric that the report leads with and the gate judges. Higher is better.
        chance: Its value for a model that knows nothing.
        titles: Each metric's name for readers.
        lower_is_better: The metrics to which a policy's floors do not apply.
        score_range: The size of a large difference between two scores; None for their range.

    Example:
        The core of a task for a number::

            def metrics(self, table):
                answered = table["score"].notna().to_numpy()
                return {"r": pearson(table["score"].to_numpy(), table["age"].to_numpy(), answered)}
    """

    primary: str
    chance: float
    titles: Mapping[str, str]
    lower_is_better: frozenset[str] = frozenset()
    score_range: float | None = 1.0

    @abstractmethod
    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        """Give each metric, as a function of the rows' bootstrap weights."""

    @abstractmethod
    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        """Count the patients with each outcome. Each key follows the word "patients"."""

    @abstractmethod
    def worst_answers(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Give predictions that are wrong in every row, to stand where the model declined.

        The first is the worst for the primary metric, and any others for other metrics. Give none
        if `metrics` already counts a declined row against the model.
        """

    def baseline(
        self, train: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame
    ) -> pd.DataFrame | None:
        """Predict by a linear model. None means that the task has no baselines.

        Args:
            train: The training units, with their outcomes.
            inputs: Their features. With no columns, predict the prevalence.
            new: The features of the units to predict for.
        """
        return None

    def pooled(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put all folds' scores on one scale, so that a small subgroup can be judged."""
        return table

    def calibration(self, table: pd.DataFrame) -> tuple[float, float] | None:
        """Give the calibration error and how large chance could make it, if that applies."""
        return None

    def findings(self, table: pd.DataFrame) -> dict[str, str]:
        """Say, by topic, what the report, the card and the gate must show beside the metrics.

        The table has all held-out units that got an answer.
        """
        return {}

    def plots(self, table: pd.DataFrame) -> list[Plot]:
        """Give the curves for the report and for `dvc plots`. Every row has an answer."""
        return []

    def sections(self, table: pd.DataFrame) -> Iterable[Section]:
        """Add sections to the report. Every row has an answer."""
        return ()

    def example_patients(self, table: pd.DataFrame) -> list[str]:
        """Choose a few patients to explain: by default, the two highest and two lowest scores."""
        ranked = table.sort_values("score", kind="stable")["patient"].tolist()
        return list(dict.fromkeys(ranked[:-3:-1] + ranked[:2]))

    def format_prediction(self, row: pd.Series) -> str:
        """Put one prediction into a few words."""
        called = [str(row[name]) for name in ("predicted", "decision") if name in row]
        return f"{row['score']:.3f}" + (f" ({', '.join(dict.fromkeys(called))})" if called else "")
