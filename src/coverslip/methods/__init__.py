"""A subpackage for each method, and all that a method in another package needs to import."""

from typing import TYPE_CHECKING

from coverslip.core.lazy import lazy_exports

if TYPE_CHECKING:
    from coverslip.cohort.adequacy import RequiredGroup
    from coverslip.cohort.columns import ColumnParser
    from coverslip.contract.case import Case
    from coverslip.contract.coding import encode, fit_coding
    from coverslip.contract.covariates import Covariates
    from coverslip.contract.dataset import Dataset
    from coverslip.contract.inputs import Input
    from coverslip.contract.method import Baseline, Method, Setup
    from coverslip.contract.outcome import Outcome
    from coverslip.contract.overlay import Overlay, by_slide
    from coverslip.contract.parts import Choice, FitContext, Part, PartSpec, Range, Reusable
    from coverslip.contract.patch_set import Patches
    from coverslip.contract.predictor import Prediction, Predictor
    from coverslip.contract.slide_input import SlideInput
    from coverslip.contract.task import Curve, Plot, Task
    from coverslip.contract.trained_model import TrainedModel
    from coverslip.core.errors import CoverslipError
    from coverslip.core.settings import Settings
    from coverslip.reports.sections import Figure, Section
    from coverslip.slides.settings import AnnotationSchema, Tiling
    from coverslip.slides.source import SlideError
    from coverslip.stats.metrics import Metric
    from coverslip.tasks.classification.columns import class_columns, class_indices
    from coverslip.tasks.classification.outcome import ClassOutcome
    from coverslip.tasks.linear import ridge_scores
    from coverslip.tasks.survival.outcome import SurvivalOutcome
else:
    __getattr__ = lazy_exports(__name__, __file__)

__all__ = [
    "AnnotationSchema",
    "Baseline",
    "Case",
    "Choice",
    "ClassOutcome",
    "ColumnParser",
    "Covariates",
    "CoverslipError",
    "Curve",
    "Dataset",
    "Figure",
    "FitContext",
    "Input",
    "Method",
    "Metric",
    "Outcome",
    "Overlay",
    "Part",
    "PartSpec",
    "Patches",
    "Plot",
    "Prediction",
    "Predictor",
    "Range",
    "RequiredGroup",
    "Reusable",
    "Section",
    "Settings",
    "Setup",
    "SlideError",
    "SlideInput",
    "SurvivalOutcome",
    "Task",
    "Tiling",
    "TrainedModel",
    "by_slide",
    "class_columns",
    "class_indices",
    "encode",
    "fit_coding",
    "ridge_scores",
]


def __dir__() -> list[str]:
    return __all__
