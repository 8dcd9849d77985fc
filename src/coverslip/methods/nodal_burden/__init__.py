"""`nodal-burden`: lymph nodes, their deposits, N stage and T/MLN, after Wang et al. 2021."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field

from coverslip.cohort.outcomes import NodalOutcome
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
from coverslip.core.settings import Settings
from coverslip.methods import tile_label
from coverslip.nets.schedule import PixelSchedule
from coverslip.reports.sections import Section
from coverslip.slides.settings import AnnotationSchema, Tiling

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.slide_input import SlideInput
    from coverslip.contract.task import Task
    from coverslip.training.saved_model import Model

NODE, TUMOUR = "node", "tumour"
OVERVIEWS, TILES = "overviews", "tiles"  # the patch sets


class NodeTraining(PixelSchedule):
    """The U-Net that finds nodes."""

    mpp: float = Field(10.0, ge=2, le=64, description="10 is a 1× view")
    width: int = Field(64, ge=4, le=128, description="channels of its first level")
    crop_px: int = Field(256, ge=64, le=320, multiple_of=16)
    epochs: int = Field(20, ge=1, le=10_000)
    batch_size: int = Field(8, ge=2)
    learning_rate: float = Field(2e-3, gt=0)


class TumourTraining(tile_label.TileBackbone):
    """The tile network that maps tumour."""

    backbone: str = "resnet50.tv_in1k"
    learning_rate: float = Field(3e-4, gt=0)


class ScreenTraining(tile_label.TileBackbone):
    """The small network that says where to look closely."""

    shrink: int = Field(2, ge=1, le=8, description="it sees pixels this many times coarser")
    stride: int | None = Field(16, ge=4, le=32)


class Staging(Settings):
    """How outlines become counts."""

    micro_mm: float = Field(0.2, gt=0, description="a larger deposit is a micrometastasis")
    macro_mm: float = Field(2.0, gt=0)
    gap_mm: float = Field(0.075, ge=0, description="foci this near are one deposit, as in CAMELYON")
    isolated_positive: bool = Field(False, description="isolated cells make a node positive")
    min_nodes: int = Field(16, ge=1, description="fewer are flagged")
    cutoff: float | None = Field(None, gt=0, lt=1, description="of T/MLN; default: the median")


class NodalSettings(Staging):
    """The `model` section of a nodal-burden study."""

    threshold: float = Field(0.5, gt=0, lt=1, description="the probability that is tumour")
    min_node_mm2: float = Field(0.1, ge=0)
    min_deposit_mm: float = Field(0.04, ge=0, description="smaller specks are dropped")
    screening: bool = Field(True, description="without it, all of each node is looked at closely")
    tiles_per_slide: int = Field(150, ge=4)
    nodes: NodeTraining = NodeTraining()
    tumour: TumourTraining = TumourTraining()
    screen: ScreenTraining = ScreenTraining()


class NodalBurden(Method[NodalSettings]):
    """A U-Net finds nodes, a screen finds suspect places in them, and a tile network maps those."""

    name = "nodal-burden"
    summary = "Finds a patient's lymph nodes and their deposits, and gives N stage and T/MLN."
    inputs = frozenset({"pixels"})
    unit = "patient"
    outcome_type = NodalOutcome
    settings_type = NodalSettings
    primary_metric = "stage_kappa"
    gate_checks = frozenset({"baselines", "non_inferiority", "subgroups"})
    needs_every_slide = True
    correctable = AnnotationSchema((NODE, TUMOUR), nested=True, may_be_empty=True)
    # An unreadable tile could hide a deposit.
    tiling = {"tile_px": 224, "min_tissue": 0.05, "max_damaged": 0}  # noqa: RUF012
    explanation = "Each slide stands beside its map of tumour and its outlined nodes and deposits."
    patch_sets = {OVERVIEWS: ("nodes.mpp",), TILES: ("tiles_per_slide",)}  # noqa: RUF012
    parts = {  # noqa: RUF012
        "nodes": PartSpec(("nodes",), (), within("nodes", tile_label.SPACE), OVERVIEWS),
        "tumour": PartSpec(("tumour",), (), within("tumour", tile_label.SPACE), TILES),
        "screen": PartSpec(("screen",), (), {}, TILES),
        "cutoff": PartSpec(tuple(Staging.model_fields)),
    }

    def task(self, outcome: NodalOutcome) -> Task:
        from coverslip.methods.nodal_burden.task import NodalStaging

        return NodalStaging(outcome)

    def misfits(
        self, settings: NodalSettings, reads: frozenset[Input], tiling: Tiling
    ) -> list[str]:
        step = (settings.screen.stride or 32) * settings.screen.shrink if settings.screening else 32
        if tiling.tile_px % max(32, step):
            return [f"tiling.tile_px must be a multiple of {max(32, step)} for these networks."]
        return []

    def schema(self, settings: NodalSettings, outcome: Any) -> AnnotationSchema:
        return AnnotationSchema((NODE, TUMOUR), nested=True)

    def reusable(self, settings: NodalSettings, tiling: Tiling) -> Mapping[str, Reusable]:
        return {"tumour": Reusable("tile-label", ("normal", TUMOUR))}

    def trains(self, part: str, settings: NodalSettings, reads: frozenset[Input]) -> bool:
        return part != "screen" or settings.screening

    def cut(
        self, patch_set: str, slide: SlideInput, settings: NodalSettings, outcome: Any
    ) -> Mapping[str, np.ndarray]:
        from coverslip.methods.nodal_burden.patches import extract_overviews, extract_tiles

        if slide.shapes is None:
            return {}
        if patch_set == OVERVIEWS:
            return extract_overviews(slide, slide.shapes, settings.nodes.mpp)
        return extract_tiles(slide, slide.shapes, settings.tiles_per_slide)

    def fit(self, part: str, data: Dataset, settings: NodalSettings, context: FitContext) -> Part:
        from coverslip.methods.nodal_burden import train as fitting

        return fitting.FITTERS[part](data, settings, context)

    def load(self, parts: Mapping[str, Part], settings: NodalSettings, outcome: Any) -> Predictor:
        from coverslip.methods.nodal_burden.predictor import NodalPredictor

        return NodalPredictor(parts, settings, outcome)

    def analyse(self, model: Model, data: Dataset, table: pd.DataFrame) -> Iterable[Section]:
        from coverslip.methods.nodal_burden.report import sections

        return sections(model, data, table)
