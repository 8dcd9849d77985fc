"""What cell-detection declares, and how it is trained and loaded."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from coverslip.contract.method import Method, Setup
from coverslip.contract.parts import PartSpec
from coverslip.methods.cell_detection.outcome import CellOutcome
from coverslip.methods.cell_detection.settings import (
    CELLS,
    DETECTOR_SPACE,
    CellDetectionSettings,
    DetectorTraining,
    tiling_problems,
)
from coverslip.slides.settings import AnnotationSchema

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.inputs import Input
    from coverslip.contract.parts import FitContext, Part
    from coverslip.contract.patch_set import Patches
    from coverslip.contract.predictor import Predictor
    from coverslip.contract.slide_input import SlideInput
    from coverslip.slides.settings import Tiling


class CellDetection(Method[CellDetectionSettings]):
    """A one-stage detector."""

    name = "cell-detection"
    summary = "Finds each cell and its class."
    inputs = frozenset({"pixels"})
    unit = "region"
    explanation = "Tiles of held-out regions, each beside the cells that were found in it."
    outcome_type = CellOutcome
    settings_type = CellDetectionSettings
    defaults: ClassVar = {"tiling": {"min_tissue": 0.02}}

    def setup(
        self,
        settings: CellDetectionSettings,
        outcome: Any,
        inputs: frozenset[Input],
        tiling: Tiling,
    ) -> Setup:
        keys = tuple(DetectorTraining.model_fields)
        return Setup(
            {"network": PartSpec(keys, space=DETECTOR_SPACE, patch_set=CELLS)},
            {CELLS: ("windows_per_slide",)},
            AnnotationSchema(outcome.classes, cells=True, needs_regions=True),
            problems=tiling_problems(tiling),
        )

    def extract_patches(
        self,
        name: str,
        slide: SlideInput,
        annotations: pd.DataFrame | None,
        settings: CellDetectionSettings,
        outcome: Any,
    ) -> Patches:
        from coverslip.methods.cell_detection.windows import extract_regions

        return extract_regions(slide, annotations, outcome.classes, settings.windows_per_slide)

    def fit(
        self, part: str, data: Dataset, settings: CellDetectionSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.cell_detection.train import fit_detector

        return fit_detector(data, data.outcome.classes, settings, context)

    def load_predictor(
        self, parts: Mapping[str, Part], settings: CellDetectionSettings, outcome: Any
    ) -> Predictor[Any]:
        from coverslip.methods.cell_detection.predictor import CellPredictor

        return CellPredictor(parts["network"], outcome, settings.confidence)
