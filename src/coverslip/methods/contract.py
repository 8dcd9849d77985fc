"""What a method supplies. Splitting, tuning, saving, reporting and gating are written over this.

A method's own module must import quickly, because every `dvc repro` reads its settings. It loads
NumPy, pandas and PyTorch only inside `fit`, `load` and `task`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from coverslip.core.settings import Settings

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from coverslip.methods.dataset import Dataset, SlideInput
    from coverslip.methods.task import Task
    from coverslip.nets.schedule import OnEpoch

S = TypeVar("S", bound=Settings)

Input = Literal["bags", "patches"]
Unit = Literal["patient", "slide", "region", "tile"]

STATISTICAL_CHECKS = frozenset({"baselines", "non_inferiority", "subgroups", "calibration"})


@dataclass(frozen=True)
class Range:
    """Real values to search, evenly or, with `log`, by ratio."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Choice:
    """Values to choose among."""

    values: tuple[Any, ...]


@dataclass(frozen=True)
class PartSpec:
    """One separately trained piece of a model.

    It is fitted again only when the data, the `settings` named here or the parts that it comes
    `after` change, so it must read no others. `space` is searched for the lowest `val_loss`.
    """

    settings: tuple[str, ...]
    after: tuple[str, ...] = ()
    space: Mapping[str, Range | Choice] = field(default_factory=dict)


@dataclass(frozen=True)
class Part:
    """A fitted part: arrays and JSON values, so that saving it needs no pickle."""

    arrays: Mapping[str, np.ndarray]
    info: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FitContext:
    """What a part is fitted with, beside data and settings."""

    seed: int
    on_epoch: OnEpoch
    earlier: Mapping[str, Part] = field(default_factory=dict)


@dataclass(frozen=True)
class Prediction:
    """A row for each unit, `score` first, and a vector for each by which novelty is judged."""

    table: pd.DataFrame
    embedding: np.ndarray


@dataclass(frozen=True)
class SlideScore:
    """The result for one slide, or for one patient's slides.

    `embedding` has a row or several, as in `Prediction`. `tiles` holds, for each slide, named
    values of its tiles, which become heatmaps and QuPath measurements.
    """

    row: dict[str, Any]
    embedding: np.ndarray
    tiles: list[dict[str, np.ndarray]]


@dataclass(frozen=True)
class Exhibit:
    """An RGB picture that explains a prediction."""

    image: np.ndarray
    caption: str


class Predictor(ABC):
    """A fitted model."""

    @abstractmethod
    def predict(self, data: Dataset) -> Prediction:
        """Predict for each of `data.units`, which carry no outcomes."""

    @abstractmethod
    def score(self, slides: list[SlideInput]) -> SlideScore:
        """Score new slides, all of one patient."""

    @abstractmethod
    def explain(self, data: Dataset) -> list[Exhibit]:
        """Show what drove the predictions for a few units. Raise `CoverslipError` if it cannot."""


class Method(ABC, Generic[S]):
    """The science of one kind of study."""

    name: ClassVar[str]
    summary: ClassVar[str]
    inputs: ClassVar[frozenset[Input]]
    unit: ClassVar[Unit]
    outcome_type: ClassVar[type[Settings]]
    settings_type: type[S]
    parts: ClassVar[Mapping[str, PartSpec]]
    primary_metric: ClassVar[str]
    folds: ClassVar[int] = 5  # by patient, unless the study says
    gate_checks: ClassVar[frozenset[str]] = STATISTICAL_CHECKS
    explanation: ClassVar[str]  # how to read the exhibits

    @abstractmethod
    def task(self, outcome: Any) -> Task:
        """How predictions of this outcome are evaluated."""

    @abstractmethod
    def fit(self, part: str, data: Dataset, settings: S, context: FitContext) -> Part:
        """Fit one part. `data` holds training patients only; any validation comes out of them."""

    @abstractmethod
    def load(self, parts: Mapping[str, Part], settings: S, outcome: Any) -> Predictor:
        """Assemble fitted parts."""

    def baseline_inputs(self, data: Dataset) -> Mapping[str, pd.DataFrame]:
        """Named tables, a row for each unit, on which a plain linear model is a fair rival."""
        return {}
