"""How one kind of outcome is evaluated, whichever method predicts it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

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
    """Aggregate curves on the unit square, with a diagonal for reference."""

    name: str
    title: str
    x_label: str
    y_label: str
    curves: list[Curve]


class Task(ABC):
    """Each `table` here has a row for each unit: `patient`, the outcome and the predictions."""

    chance: float  # the primary metric of a model that knows nothing; higher is better
    truth: tuple[str, ...]  # the columns of the outcome
    titles: Mapping[str, str]  # each metric's name for readers
    lower_is_better: frozenset[str]  # metrics to which a floor does not apply

    @abstractmethod
    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        """Every metric to report, the method's primary one among them."""

    @abstractmethod
    def events(self, table: pd.DataFrame) -> int:
        """The number of patients with the rarest outcome, which limits what can be known."""

    @abstractmethod
    def baseline(
        self, train: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame
    ) -> pd.DataFrame:
        """Predict for `new` by a linear model fitted to `inputs`, which may have no columns."""

    @abstractmethod
    def plots(self, table: pd.DataFrame) -> list[Plot]:
        """Curves for the report and for `dvc plots`."""

    @abstractmethod
    def illustrative(self, table: pd.DataFrame) -> list[str]:
        """A few patients worth explaining."""

    def calibration(self, table: pd.DataFrame) -> tuple[float, float] | None:
        """The calibration error, and how large chance alone could make it in so many rows."""
        return None
