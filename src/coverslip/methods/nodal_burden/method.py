"""What nodal-burden declares, and how it is trained and loaded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from coverslip.contract.method import Method, Setup
from coverslip.contract.parts import PartSpec, Reusable, within
from coverslip.methods.nodal_burden.outcome import NodalOutcome
from coverslip.methods.nodal_burden.settings import (
    NODE,
    OVERVIEWS,
    TILES,
    TUMOUR,
    NodalSettings,
    Staging,
)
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


class NodalBurden(Method[NodalSettings]):
    """A U-Net finds nodes, a screen finds suspect places in them, and a tile network maps those."""

    name = "nodal-burden"
    summary = "Finds a patient's lymph nodes and their deposits, and gives N stage and T/MLN."
    inputs = frozenset({"pixels"})
    unit = "patient"
    explanation = "Each slide stands beside its map of tumour and its outlined nodes and deposits."
    outcome_type = NodalOutcome
    settings_type = NodalSettings
    # An unreadable tile could hide a deposit.
    defaults: ClassVar = {"tiling": {"tile_px": 224, "min_tissue": 0.05, "max_damaged": 0}}

    def setup(
        self, settings: NodalSettings, outcome: Any, inputs: frozenset[Input], tiling: Tiling
    ) -> Setup:
        screen, tiles = settings.screen, Reusable("tile-label", ("normal", TUMOUR))
        step = max(32, (screen.stride or 32) * screen.shrink) if settings.screening else 32
        problem = f"tiling.tile_px must be a multiple of {step} for these networks."
        parts = {
            "nodes": PartSpec(("nodes",), (), within("nodes", TILE_SPACE), OVERVIEWS),
            "tumour": PartSpec(
                ("tumour",), (), within("tumour", TILE_SPACE), TILES, reusable=tiles
            ),
            "screen": PartSpec(("screen",), patch_set=TILES, enabled=settings.screening),
            "cutoff": PartSpec(tuple(Staging.model_fields)),
        }
        return Setup(
            parts,
            {OVERVIEWS: ("nodes.mpp",), TILES: ("tiles_per_slide",)},
            AnnotationSchema((NODE, TUMOUR), nested=True),
            AnnotationSchema((NODE, TUMOUR), nested=True, may_be_empty=True),
            problems=[problem] if tiling.tile_px % step else [],
        )

    def extract_patches(
        self,
        name: str,
        slide: SlideInput,
        annotations: pd.DataFrame | None,
        settings: NodalSettings,
        outcome: Any,
    ) -> Patches:
        from coverslip.contract.patch_set import Patches
        from coverslip.methods.nodal_burden.patches import extract_overviews, extract_tiles

        if annotations is None:
            return Patches()
        if name == OVERVIEWS:
            return extract_overviews(slide, annotations, settings.nodes.mpp)
        return extract_tiles(slide, annotations, settings.tiles_per_slide)

    def fit(self, part: str, data: Dataset, settings: NodalSettings, context: FitContext) -> Part:
        from coverslip.methods.nodal_burden.train import FIT_PART

        return FIT_PART[part](data, settings, context)

    def load_predictor(
        self, parts: Mapping[str, Part], settings: NodalSettings, outcome: Any
    ) -> Predictor[Any]:
        from coverslip.methods.nodal_burden.predictor import NodalPredictor

        return NodalPredictor(parts, settings, outcome)

    def report_sections(
        self, model: TrainedModel, data: Dataset, table: pd.DataFrame
    ) -> Iterable[Section]:
        from coverslip.methods.nodal_burden.report import sections

        return sections(model, data, table)
