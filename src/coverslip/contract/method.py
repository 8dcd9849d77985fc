"""What a method supplies. Splitting, tuning, saving, reporting and gating are written over this.

A method's own module must import quickly, because every `dvc repro` reads its settings. It loads
NumPy, pandas and PyTorch only inside its methods.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from coverslip.core.errors import CoverslipError
from coverslip.core.settings import Settings
from coverslip.reports.sections import Figure, Section

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np
    import pandas as pd

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.slide_input import SlideInput
    from coverslip.contract.task import Task
    from coverslip.nets.schedule import OnEpoch
    from coverslip.slides.settings import AnnotationSchema, Tiling
    from coverslip.slides.source import Box, Grid
    from coverslip.training.saved_model import Model

S = TypeVar("S", bound=Settings)
# Tile features; folders of labelled tiles; slides read by the method itself; molecular columns.
Input = Literal["bags", "patches", "pixels", "omics"]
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


def within(section: str, space: Mapping[str, Range | Choice]) -> dict[str, Range | Choice]:
    """A search space, for settings that are nested in a section."""
    return {f"{section}.{key}": values for key, values in space.items()}


@dataclass(frozen=True)
class PartSpec:
    """One separately trained piece of a model.

    It is fitted again only when the data, the `settings` named here or the parts that it comes
    `after` change, so it must read no others. With `patch_set`, that set is all of its data.
    `space` is searched for the lowest `val_loss`; a key `a.b` is the setting `b` within `a`.
    """

    settings: tuple[str, ...]
    after: tuple[str, ...] = ()
    space: Mapping[str, Range | Choice] = field(default_factory=dict)
    patch_set: str | None = None


@dataclass(frozen=True)
class Reusable:
    """What a registered model must be, for its network to stand in for a part.

    It has these `classes` in this order, if any are named. One that only `explains` may have been
    trained at any scale and on anyone.
    """

    method: str
    classes: tuple[str, ...] = ()
    tile_px: int | None = None
    explains: bool = False


@dataclass(frozen=True)
class Part:
    """A fitted part: arrays and JSON values, so that saving it needs no pickle."""

    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FitContext:
    """What a part is fitted with, beside data and settings."""

    seed: int
    on_epoch: OnEpoch
    earlier: Mapping[str, Part] = field(default_factory=dict)

    def member(self, number: int) -> FitContext:
        """For one network of an ensemble. The first one's losses stand for them all."""
        return FitContext(self.seed + number, lambda *_: None, self.earlier) if number else self


@dataclass(frozen=True)
class Prediction:
    """A row for each unit, `score` first, and for each a vector, or several, by which novelty is
    judged. `details` is whatever `Predictor.compare` needs of each unit."""

    table: pd.DataFrame
    embedding: Sequence[np.ndarray] | np.ndarray
    details: Sequence[Any] = ()


@dataclass(frozen=True)
class Overlay:
    """What to draw over one slide, and to export to QuPath.

    `tiles` holds named values from 0 to 1 for the tiles of `grid`, or else of the slide's bag.
    `objects` holds shapes by QuPath's object type, and `pictures` finished RGB images by name.
    """

    tiles: Mapping[str, np.ndarray] = field(default_factory=dict)
    grid: Grid | None = None
    objects: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class SlideScore:
    """The result for one slide, or for one patient's slides.

    `embedding` has a row or several, as in `Prediction`, or none if novelty cannot be judged.
    With a `refusal` it is not evaluable. `tables` gain rows from each slide, and become CSV files.
    With `slide_embeddings`, the least familiar slide speaks for the patient. `doubts` name other
    inputs that are unlike the training data; like novelty, they withhold the score.
    """

    row: dict[str, Any]
    embedding: np.ndarray
    overlays: Sequence[Overlay] = ()
    refusal: str = ""
    notes: Sequence[str] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    slide_embeddings: Sequence[np.ndarray] = ()
    doubts: Sequence[str] = ()


@dataclass(frozen=True)
class Baseline:
    """A baseline: a row of inputs for each unit, and a learner if not the task's linear one."""

    inputs: pd.DataFrame
    learner: Callable[[pd.DataFrame, pd.DataFrame, pd.DataFrame], pd.DataFrame] | None = None


class Predictor(ABC):
    """A fitted model."""

    columns: Sequence[str] = ()  # what `score_patient` reads from a table
    coding: Mapping[str, Any] = {}  # of the clinical ones, from `covariates.fit_coding`

    @abstractmethod
    def predict(self, data: Dataset) -> Prediction:
        """Predict for each of `data.units`, which carry no outcomes."""

    @abstractmethod
    def score(self, slides: list[SlideInput]) -> SlideScore:
        """Score new slides, all of one patient."""

    @abstractmethod
    def explain(self, data: Dataset) -> list[Figure]:
        """Show what drove the predictions for a few units. Raise `CoverslipError` if it cannot."""

    def score_patient(self, slides: list[SlideInput], facts: Mapping[str, Any]) -> SlideScore:
        """Score a patient's slides, maybe none, with the `columns` that are known of them."""
        return self.score(slides)

    def explain_region(self, slide: SlideInput, region: Box) -> Figure:
        """Show what speaks for which outcome, pixel by pixel, in a region of a slide."""
        raise CoverslipError("This method explains whole slides: see the heatmaps of `predict`.")

    def compare(self, prediction: Prediction, data: Dataset) -> pd.DataFrame:
        """The prediction's table, with any columns that set it against annotations."""
        return prediction.table

    def out_of_range(self, units: pd.DataFrame, omics: pd.DataFrame | None) -> np.ndarray:
        """Which units' omics or clinical values are unlike the training patients'.

        Raises `CoverslipError` if so many are that the whole table must be on another scale.
        """
        import numpy as np

        from coverslip.contract.covariates import implausible

        facts = units.reindex(columns=list(self.coding)).to_dict("index").values()
        return np.array([bool(implausible(own, self.coding)) for own in facts])

    def familiar(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Embeddings of the training data, and the patient of each."""
        import numpy as np

        return np.asarray(self.predict(data.blind()).embedding), data.units["patient"].to_numpy()


class Method(ABC, Generic[S]):
    """The science of one kind of study."""

    name: ClassVar[str]
    summary: ClassVar[str]
    inputs: ClassVar[frozenset[Input]]  # all that it can read
    unit: ClassVar[Unit]
    outcome_type: ClassVar[type[Settings]]
    settings_type: type[S]
    parts: ClassVar[Mapping[str, PartSpec]]
    primary_metric: ClassVar[str]
    folds: ClassVar[int] = 5  # by patient, unless the study says
    tiling: ClassVar[Mapping[str, Any]] = {}  # its own defaults
    patch_sets: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # each with the settings it reads
    needs_every_slide: ClassVar[bool] = False  # a patient who lacks one gets no result
    correctable: ClassVar[AnnotationSchema | None] = None  # outlines that a reviewer may redraw
    gate_checks: ClassVar[frozenset[str]] = STATISTICAL_CHECKS
    explanation: ClassVar[str]  # how to read the exhibits; $first and $last stand for classes

    @abstractmethod
    def task(self, outcome: Any) -> Task:
        """How predictions of this outcome are evaluated."""

    @abstractmethod
    def fit(self, part: str, data: Dataset, settings: S, context: FitContext) -> Part:
        """Fit one part. `data` holds training patients only; any validation comes out of them."""

    @abstractmethod
    def load(self, parts: Mapping[str, Part], settings: S, outcome: Any) -> Predictor:
        """Assemble fitted parts."""

    def parse_outcome(self, given: Mapping[str, Any], source: object) -> Any:
        """The `outcome` section."""
        return self.outcome_type.parse(given, source)

    def with_files(self, settings: S, locate: Callable[[str], Path]) -> S:
        """The settings, with the content of any small files that they name."""
        return settings

    def reads(self, settings: S, offered: frozenset[Input]) -> frozenset[Input]:
        """Which of the inputs that a study offers are used."""
        return self.inputs & offered

    def misfits(self, settings: S, reads: frozenset[Input], tiling: Tiling) -> list[str]:
        """Settings that do not go together, in words."""
        return []

    def schema(self, settings: S, outcome: Any) -> AnnotationSchema | None:
        """The classes that it reads from annotations, if it reads any."""
        return None

    def reusable(self, settings: S, tiling: Tiling) -> Mapping[str, Reusable]:
        """The parts for which a registered model can stand in."""
        return {}

    def trains(self, part: str, settings: S, reads: frozenset[Input]) -> bool:
        """Whether these settings need a part. If not, it is left empty."""
        return True

    def cut(
        self, patch_set: str, slide: SlideInput, settings: S, outcome: Any
    ) -> Mapping[str, np.ndarray]:
        """One slide's share of a patch set: `pixels` (n, side, side, 3) and any other arrays, or
        nothing. Arrays whose names start with `truth` are hidden from predictors."""
        raise NotImplementedError

    def baselines(self, data: Dataset, settings: S) -> Mapping[str, Baseline]:
        """Baselines beyond prevalence, hospital and clinical variables."""
        return {}

    def analyse(self, model: Model, data: Dataset, table: pd.DataFrame) -> Iterable[Section]:
        """More for the report, from `data` and from the table of `Model.held_out`."""
        return ()
