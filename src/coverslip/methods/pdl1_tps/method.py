"""What pdl1-tps declares, and how it is trained and loaded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from coverslip.contract.method import Method, Setup
from coverslip.contract.parts import PartSpec, Reusable, within
from coverslip.methods.cell_detection.settings import CELLS, DETECTOR_SPACE, tiling_problems
from coverslip.methods.pdl1_tps.outcome import ScoreOutcome
from coverslip.methods.pdl1_tps.settings import CLASSIFIERS, NEEDS, Pdl1Settings, classifier_px
from coverslip.methods.tile_label.settings import TILE_SPACE
from coverslip.slides.settings import AnnotationSchema

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.inputs import Input
    from coverslip.contract.parts import FitContext, Part
    from coverslip.contract.patch_set import Patches
    from coverslip.contract.predictor import Predictor
    from coverslip.contract.slide_input import SlideInput
    from coverslip.contract.trained_model import TrainedModel
    from coverslip.reports.sections import Section
    from coverslip.slides.settings import Tiling


class Pdl1Tps(Method[Pdl1Settings]):
    """Tile classifiers say where to count, and a detector counts."""

    name = "pdl1-tps"
    summary = "Counts the tumour cells of an IHC slide, and scores the share that stain."
    inputs = frozenset({"pixels"})
    unit = "slide"
    explanation = (
        "Each slide stands beside its tiles' categories and the cells that were counted. Where a"
        " filter changed a count, a tile that it changed is shown too."
    )
    outcome_type = ScoreOutcome
    settings_type = Pdl1Settings
    defaults: ClassVar = {"tiling": {"min_tissue": 0.02}}

    def setup(
        self, settings: Pdl1Settings, outcome: Any, inputs: frozenset[Input], tiling: Tiling
    ) -> Setup:
        space = within("detector", DETECTOR_SPACE)
        detector = Reusable("cell-detection", settings.cells)
        parts = {"detector": PartSpec(("detector",), (), space, CELLS, reusable=detector)}
        for part, classes in CLASSIFIERS.items():
            parts[part] = PartSpec(
                ("classifier", "negative", "positive", "immune", "other"),
                space=within("classifier", TILE_SPACE),
                patch_set=CELLS,
                enabled=any(part in NEEDS[name] for name in settings.workflows),
                reusable=Reusable("tile-label", classes, classifier_px(part, tiling.tile_px)),
            )
        problems = tiling_problems(tiling)
        if tiling.stain not in (None, "haematoxylin"):
            problems.append(
                f"tiling.stain: {tiling.stain} is for H&E. For IHC there is haematoxylin."
            )
        schema = AnnotationSchema(settings.cells, cells=True, needs_regions=True)
        return Setup(parts, {CELLS: ("windows_per_slide",)}, schema, problems=problems)

    def extract_patches(
        self,
        name: str,
        slide: SlideInput,
        annotations: pd.DataFrame | None,
        settings: Pdl1Settings,
        outcome: Any,
    ) -> Patches:
        from coverslip.methods.cell_detection.windows import extract_regions

        return extract_regions(slide, annotations, settings.cells, settings.windows_per_slide)

    def fit(self, part: str, data: Dataset, settings: Pdl1Settings, context: FitContext) -> Part:
        from coverslip.methods.cell_detection.train import fit_detector
        from coverslip.methods.pdl1_tps.categories import examples
        from coverslip.methods.tile_label.train import fit_classifier

        if part == "detector":
            return fit_detector(data, settings.cells, settings.detector, context)
        return fit_classifier(examples(part, data, settings), settings.classifier, context)

    def load_predictor(
        self, parts: Mapping[str, Part], settings: Pdl1Settings, outcome: Any
    ) -> Predictor[Any]:
        from coverslip.methods.pdl1_tps.predictor import ScorePredictor

        return ScorePredictor(parts, settings, outcome)

    def report_sections(
        self, model: TrainedModel, data: Dataset, table: pd.DataFrame
    ) -> Iterable[Section]:
        from coverslip.methods.pdl1_tps.report import sections

        return sections(model, data, table)
