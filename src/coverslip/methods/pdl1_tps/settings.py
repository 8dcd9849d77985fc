"""The `model` section of a pdl1-tps study."""

from typing import Literal, Self

from pydantic import Field, model_validator

from coverslip.cohort.labels import require_distinct
from coverslip.methods.cell_detection.settings import CellFinding, DetectorTraining
from coverslip.methods.tile_label.settings import TileTraining

Workflow = Literal["M1", "M2", "M3"]
# Each tile classifier's classes. The first two take whole tiles, and the last quarters of them.
CLASSIFIERS = {
    "tumour_tiles": ("no tumour", "tumour"),
    "immune_filter": ("other tumour", "negative tumour with stained immune cells"),
    "small_tiles": ("other", "negative tumour", "stained immune cells", "positive tumour"),
}
NEEDS = {"M1": ("tumour_tiles",), "M2": ("tumour_tiles", "immune_filter"), "M3": ("small_tiles",)}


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
    def _check_classes(self) -> Self:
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


def classifier_px(part: str, tile_px: int) -> int:
    """Give the side of the tiles that a classifier takes."""
    return tile_px // 2 if part == "small_tiles" else tile_px
