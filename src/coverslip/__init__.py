"""Coverslip: an experiment platform and model registry for computational pathology."""

from typing import TYPE_CHECKING

from coverslip.core.lazy import lazy_exports
from coverslip.core.privacy import switch_off_telemetry

if TYPE_CHECKING:
    from coverslip.core.errors import CoverslipError
    from coverslip.features.folder import embed
    from coverslip.features.recipe import EncoderSettings
    from coverslip.inference.model import Model, predict
    from coverslip.inference.predictions import Predictions
    from coverslip.mlops.gate.verdict import Verdict
    from coverslip.pipeline.commands.check import CohortCheck, check
    from coverslip.pipeline.commands.prognosis import prognosis
    from coverslip.pipeline.commands.promote import gate, promote, rollback
    from coverslip.pipeline.commands.results import Results, load_results
    from coverslip.pipeline.commands.run import run
    from coverslip.pipeline.project import Project
    from coverslip.pipeline.registry import load_model
    from coverslip.slides.settings import Tiling
    from coverslip.slides.slide import Slide, open_slide
else:
    __getattr__ = lazy_exports(__name__, __file__)

__all__ = [
    "CohortCheck",
    "CoverslipError",
    "EncoderSettings",
    "Model",
    "Predictions",
    "Project",
    "Results",
    "Slide",
    "Tiling",
    "Verdict",
    "check",
    "embed",
    "gate",
    "load_model",
    "load_results",
    "open_slide",
    "predict",
    "prognosis",
    "promote",
    "rollback",
    "run",
]
__version__ = "0.4.0"

switch_off_telemetry()


def __dir__() -> list[str]:
    return __all__
