"""`cell-detection`: typed cells, learnt from points, boxes or outlines."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field

from coverslip.cohort.outcomes import CellOutcome
from coverslip.contract.method import FitContext, Input, Method, Part, PartSpec, Predictor, Range
from coverslip.core.settings import Settings
from coverslip.nets.schedule import PixelSchedule
from coverslip.slides.settings import AnnotationSchema, Tiling

if TYPE_CHECKING:
    import numpy as np

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.slide_input import SlideInput
    from coverslip.contract.task import Task

CELLS = "cells"  # the patch set


class DetectorTraining(PixelSchedule):
    """How a detector is trained."""

    backbone: str = Field("cspdarknet53.ra_in1k", description="a timm name or folder")
    pretrained: bool = True
    width: int = Field(64, ge=8, le=512, description="channels of the neck and head")
    crop_px: int = Field(128, ge=32, le=1024, multiple_of=16)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    nearest_um: float = Field(3.5, gt=0, description="two cells' centres are no nearer")
    epochs: int = Field(30, ge=1, le=10_000)
    patience: int | None = Field(30, ge=1)
    batch_size: int = Field(16, ge=2)
    learning_rate: float = Field(2e-3, gt=0)


class CellFinding(Settings):
    """What is cut for a detector, and which of its detections are kept."""

    windows_per_slide: int = Field(400, ge=1, description="the most that are cut from one slide")
    confidence: float | None = Field(None, gt=0, lt=1, description="default: best on validation")


class CellDetectionSettings(CellFinding, DetectorTraining):
    """The `model` section of a cell-detection study."""


SPACE = {"learning_rate": Range(3e-4, 5e-3, log=True), "stain_jitter": Range(0, 0.4)}


def tiling_misfits(tiling: Tiling) -> list[str]:
    """Detection lays its own windows over the tile grid."""
    if tiling.tile_px % 32 or tiling.overlap:
        return ["tiling: cells are found on tiles that do not overlap, of a multiple of 32 pixels."]
    return []


class CellDetection(Method[CellDetectionSettings]):
    """A one-stage detector."""

    name = "cell-detection"
    summary = "Finds each cell and its class."
    inputs = frozenset({"pixels"})
    unit = "region"
    outcome_type = CellOutcome
    settings_type = CellDetectionSettings
    primary_metric = "mean_f1"
    gate_checks = frozenset({"non_inferiority", "subgroups"})
    tiling = {"min_tissue": 0.02}  # noqa: RUF012
    explanation = "Windows of held-out regions, each beside the cells that were found in it."
    patch_sets = {CELLS: ("windows_per_slide",)}  # noqa: RUF012
    parts = {  # noqa: RUF012
        "network": PartSpec(tuple(DetectorTraining.model_fields), space=SPACE, patch_set=CELLS)
    }

    def task(self, outcome: CellOutcome) -> Task:
        from coverslip.methods.cell_detection.task import Detection

        return Detection(outcome.classes)

    def misfits(
        self, settings: CellDetectionSettings, reads: frozenset[Input], tiling: Tiling
    ) -> list[str]:
        return tiling_misfits(tiling)

    def schema(self, settings: CellDetectionSettings, outcome: Any) -> AnnotationSchema:
        return AnnotationSchema(outcome.classes, cells=True, needs_regions=True)

    def cut(
        self, patch_set: str, slide: SlideInput, settings: CellDetectionSettings, outcome: Any
    ) -> Mapping[str, np.ndarray]:
        from coverslip.methods.cell_detection.windows import extract_regions

        return extract_regions(slide, outcome.classes, settings.windows_per_slide)

    def fit(
        self, part: str, data: Dataset, settings: CellDetectionSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.cell_detection.train import fit_detector

        assert isinstance(data.outcome, CellOutcome)
        return fit_detector(data, data.outcome.classes, settings, context)

    def load(
        self, parts: Mapping[str, Part], settings: CellDetectionSettings, outcome: Any
    ) -> Predictor:
        from coverslip.methods.cell_detection.predictor import CellPredictor

        return CellPredictor(parts["network"], outcome, settings.confidence)
