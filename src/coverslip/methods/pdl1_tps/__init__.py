"""`pdl1-tps`: the share of tumour cells that stain, after Cheng et al. 2022."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from coverslip.cohort.outcomes import ScoreOutcome, require_distinct
from coverslip.contract.method import (
    FitContext,
    Input,
    Method,
    Part,
    PartSpec,
    Predictor,
    Reusable,
    within,
)
from coverslip.methods import cell_detection, tile_label
from coverslip.methods.cell_detection import CELLS, CellFinding, DetectorTraining
from coverslip.methods.tile_label import TileTraining
from coverslip.reports.sections import Section
from coverslip.slides.settings import AnnotationSchema, Tiling

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.slide_input import SlideInput
    from coverslip.contract.task import Task
    from coverslip.training.saved_model import Model

Workflow = Literal["M1", "M2", "M3"]
# Each tile classifier's classes. The first two take whole tiles, and the last quarters of them.
CLASSIFIERS = {
    "tumour_tiles": ("no tumour", "tumour"),
    "immune_filter": ("other tumour", "negative tumour with stained immune cells"),
    "small_tiles": ("other", "negative tumour", "stained immune cells", "positive tumour"),
}
NEEDS = {"M1": ("tumour_tiles",), "M2": ("tumour_tiles", "immune_filter"), "M3": ("small_tiles",)}
_CLASS_KEYS = ("negative", "positive", "immune", "other")


class Pdl1Settings(CellFinding):
    """The `model` section of a pdl1-tps study."""

    negative: tuple[str, ...] = Field(("TC-",), min_length=1, description="tumour cells")
    positive: tuple[str, ...] = Field(("TC+",), min_length=1, description="tumour cells")
    immune: tuple[str, ...] = Field(("IC+",), description="stained; they count towards CPS")
    other: tuple[str, ...] = Field((), description="detected, and counted in no score")
    weights: dict[str, float] = Field({}, description="of positive classes; default: 1")
    min_tumour_cells: int = Field(100, ge=1)
    workflow: Workflow = Field("M2", description="the one that is registered")
    compare: bool = Field(True, description="train and report the other workflows too")
    assay: str = Field("assay", description="the subgroup whose stains are compared")
    review: dict[str, tuple[str, ...]] = Field({}, description="a column: values always flagged")
    detector: DetectorTraining = DetectorTraining()
    classifier: TileTraining = TileTraining()

    @model_validator(mode="after")
    def _sound(self) -> Self:
        require_distinct(self.cells)
        if set(self.weights) - set(self.positive) or min(self.weights.values(), default=0) < 0:
            raise ValueError("weights are for the classes under positive, and not below 0")
        if self.workflow not in self.possible:
            raise ValueError("with no immune class there is only `workflow: M1`")
        return self

    @property
    def cells(self) -> tuple[str, ...]:
        return self.negative + self.positive + self.immune + self.other

    @property
    def possible(self) -> tuple[str, ...]:
        return tuple(NEEDS) if self.immune else ("M1",)

    @property
    def workflows(self) -> tuple[str, ...]:
        return self.possible if self.compare else (self.workflow,)


_DETECTOR = PartSpec(("detector",), space=within("detector", cell_detection.SPACE), patch_set=CELLS)
_CLASSIFIER = PartSpec(
    ("classifier", *_CLASS_KEYS), space=within("classifier", tile_label.SPACE), patch_set=CELLS
)


class Pdl1Tps(Method[Pdl1Settings]):
    """Tile classifiers say where to count, and a detector counts."""

    name = "pdl1-tps"
    summary = "Counts the tumour cells of an IHC slide, and scores the share that stain."
    inputs = frozenset({"pixels"})
    unit = "slide"
    outcome_type = ScoreOutcome
    settings_type = Pdl1Settings
    primary_metric = "kappa"
    gate_checks = frozenset({"baselines", "non_inferiority", "subgroups"})
    tiling = {"min_tissue": 0.02}  # noqa: RUF012
    explanation = (
        "Each slide stands beside its tiles' categories and the cells that were counted. Where a"
        " filter changed a count, a tile that it changed is shown too."
    )
    patch_sets = {CELLS: ("windows_per_slide",)}  # noqa: RUF012
    parts = {"detector": _DETECTOR, **dict.fromkeys(CLASSIFIERS, _CLASSIFIER)}  # noqa: RUF012

    def task(self, outcome: ScoreOutcome) -> Task:
        from coverslip.methods.pdl1_tps.task import ScoreAgreement

        return ScoreAgreement(outcome)

    def misfits(self, settings: Pdl1Settings, reads: frozenset[Input], tiling: Tiling) -> list[str]:
        for_h_and_e = tiling.stain not in (None, "haematoxylin")
        problem = f"tiling.stain: {tiling.stain} is for H&E. For IHC there is haematoxylin."
        return cell_detection.tiling_misfits(tiling) + [problem] * for_h_and_e

    def schema(self, settings: Pdl1Settings, outcome: Any) -> AnnotationSchema:
        return AnnotationSchema(settings.cells, cells=True, needs_regions=True)

    def reusable(self, settings: Pdl1Settings, tiling: Tiling) -> Mapping[str, Reusable]:
        return {"detector": Reusable("cell-detection", settings.cells)} | {
            part: Reusable("tile-label", classes, tiling.tile_px // (1 + (part == "small_tiles")))
            for part, classes in CLASSIFIERS.items()
        }

    def trains(self, part: str, settings: Pdl1Settings, reads: frozenset[Input]) -> bool:
        return part == "detector" or any(part in NEEDS[name] for name in settings.workflows)

    def cut(
        self, patch_set: str, slide: SlideInput, settings: Pdl1Settings, outcome: Any
    ) -> Mapping[str, np.ndarray]:
        from coverslip.methods.cell_detection.windows import extract_regions

        return extract_regions(slide, settings.cells, settings.windows_per_slide)

    def fit(self, part: str, data: Dataset, settings: Pdl1Settings, context: FitContext) -> Part:
        from coverslip.methods.cell_detection.train import fit_detector
        from coverslip.methods.pdl1_tps.categories import examples
        from coverslip.methods.tile_label.train import fit_classifier

        if part == "detector":
            return fit_detector(data, settings.cells, settings.detector, context)
        return fit_classifier(examples(part, data, settings), settings.classifier, context)

    def load(self, parts: Mapping[str, Part], settings: Pdl1Settings, outcome: Any) -> Predictor:
        from coverslip.methods.pdl1_tps.predictor import ScorePredictor

        return ScorePredictor(parts, settings, outcome)

    def analyse(self, model: Model, data: Dataset, table: pd.DataFrame) -> Iterable[Section]:
        from coverslip.methods.pdl1_tps.report import sections

        return sections(model, data, table)
