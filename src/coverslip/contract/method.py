"""What a method supplies. Splitting, tuning, saving, reporting and gating are written over this.

Every `dvc repro` imports each study's method, so a method's own module loads NumPy, pandas and
PyTorch only inside its functions.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from coverslip.core.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.contract.case import Case
    from coverslip.contract.dataset import Dataset
    from coverslip.contract.inputs import Input, Unit
    from coverslip.contract.outcome import Outcome
    from coverslip.contract.parts import FitContext, Part, PartSpec
    from coverslip.contract.patch_set import Patches
    from coverslip.contract.predictor import Predictor
    from coverslip.contract.slide_input import SlideInput
    from coverslip.contract.trained_model import TrainedModel
    from coverslip.reports.sections import Section
    from coverslip.slides.settings import AnnotationSchema, Tiling


@dataclass(frozen=True)
class Setup:
    """What a method trains and reads in one study.

    Attributes:
        parts: Its separately trained pieces, in the order of their training.
        patch_sets: What `extract_patches` makes of each slide, each with the settings it reads.
        annotations: The classes that it reads from annotations.
        corrections: The outlines that a reviewer may redraw, for `predict --corrections`.
        unused_inputs: The inputs on offer that these settings leave unread.
        problems: Settings that do not go together. Each stops the study, and says the fix.
    """

    parts: Mapping[str, PartSpec]
    patch_sets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    annotations: AnnotationSchema | None = None
    corrections: AnnotationSchema | None = None
    unused_inputs: frozenset[Input] = frozenset()
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class Baseline:
    """A simple model to compare with, trained on the same folds.

    Attributes:
        inputs: A row of features for each case.
        learner: Takes the arguments of `Task.baseline`, which it replaces.
    """

    inputs: pd.DataFrame
    learner: Callable[[pd.DataFrame, pd.DataFrame, pd.DataFrame], pd.DataFrame] | None = None


class Method[S: Settings](ABC):
    """The science of one kind of study.

    Attributes:
        name: What a study file gives as `method`.
        summary: One sentence on what its models do.
        explanation: How to read its pictures. `$first` and `$last` stand for those classes.
        unit: What it makes one prediction for.
        inputs: All that it can read.
        outcome_type: The study's `outcome` section.
        settings_type: The study's `model` section.
        defaults: Its own defaults for the `tiling` and `split` sections.

    Example:
        The smallest method also has the attributes above, and this much code::

            def setup(self, settings, outcome, inputs, tiling):
                return Setup({"linear": PartSpec(settings=("penalty",))})

            def fit(self, part, data, settings, context):
                return Part({"weight": ridge(data.bag_means(), data.units["label"])})

            def load_predictor(self, parts, settings, outcome):
                return LinearPredictor(parts["linear"].arrays["weight"], outcome.classes)
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    explanation: ClassVar[str]
    unit: ClassVar[Unit]
    inputs: ClassVar[frozenset[Input]]
    outcome_type: ClassVar[type[Outcome]]
    settings_type: type[S]
    defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    @abstractmethod
    def setup(self, settings: S, outcome: Any, inputs: frozenset[Input], tiling: Tiling) -> Setup:
        """Declare what is trained and read in one study.

        Args:
            settings: Its `model` section.
            outcome: Its `outcome` section.
            inputs: Those of the method's inputs that it offers.
            tiling: How its slides are cut.
        """

    @abstractmethod
    def fit(self, part: str, data: Dataset, settings: S, context: FitContext) -> Part:
        """Train one part.

        Args:
            part: Its name in `Setup.parts`.
            data: The training patients alone. Any validation set comes out of them.
            settings: The `model` section, with any values that a search chose.
            context: The seed, the earlier parts, and where to report each epoch's losses.
        """

    @abstractmethod
    def load_predictor(
        self, parts: Mapping[str, Part], settings: S, outcome: Any
    ) -> Predictor[Any]:
        """Build the predictor from trained `parts`, with the `settings` and `outcome` they had."""

    def extract_patches(
        self,
        name: str,
        slide: SlideInput,
        annotations: pd.DataFrame | None,
        settings: S,
        outcome: Any,
    ) -> Patches:
        """Cut one slide's patches, for a method that has `Setup.patch_sets`.

        Args:
            name: The patch set.
            slide: The slide to read.
            annotations: Its labelled shapes; None if it has none, as a new slide never does.
            settings: The `model` section.
            outcome: The `outcome` section.
        """
        raise NotImplementedError

    def baselines(self, cases: Sequence[Case], settings: S, outcome: Any) -> Mapping[str, Baseline]:
        """Add baselines, over all `cases`, to prevalence, hospital and clinical variables."""
        return {}

    def report_sections(
        self, model: TrainedModel, data: Dataset, table: pd.DataFrame
    ) -> Iterable[Section]:
        """Add the method's own analyses to the report.

        Args:
            model: The final model and the fold models.
            data: The cohort.
            table: Its held-out predictions, with each one's `fold` and outcome.
        """
        return ()
