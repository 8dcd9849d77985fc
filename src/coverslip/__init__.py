"""Coverslip: an experiment platform and model registry for computational pathology."""

from importlib import import_module
from typing import Any

from coverslip.core.privacy import switch_off_telemetry

__version__ = "0.4.0"

switch_off_telemetry()

# Loaded on first use, so that the command starts quickly.
_PUBLIC = {
    "CoverslipError": "coverslip.core.errors",
    "EncoderSettings": "coverslip.features.recipe",
    "Model": "coverslip.training.saved_model",
    "Project": "coverslip.pipeline.project",
    "Tiling": "coverslip.slides.settings",
    "embed": "coverslip.features.folder",
    "load_model": "coverslip.pipeline.registry",
    "open_slide": "coverslip.slides.slide",
    "prognosis": "coverslip.pipeline.commands.prognosis",
    "predict": "coverslip.inference.batch",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'coverslip' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
