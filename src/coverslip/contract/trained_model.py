"""What a method's report may ask of its trained model."""

from typing import Any, Protocol

import pandas as pd

from coverslip.cohort.splits import TEST, Split
from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import Part
from coverslip.contract.task import Task


class TrainedModel(Protocol):
    """A study's final model, whose fold is called `test`, and its fold models."""

    unit: str
    outcome: Any
    task: Task

    def settings(self, fold: str = TEST) -> Any:
        """Give the `model` section that a fold was trained with."""

    def part(self, name: str, fold: str = TEST) -> Part:
        """Load one of a fold's trained parts."""

    def predictor(self, fold: str = TEST) -> Any:
        """Give what `Method.load_predictor` builds from a fold's parts."""

    def split_of(self, data: Dataset) -> Split:
        """Say which of a cohort's patients each fold trained on, and which it may score."""

    def reported(self, table: pd.DataFrame) -> pd.DataFrame:
        """Keep the test set's rows of some held-out predictions, or all if there is no test set."""
