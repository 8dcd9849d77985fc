"""`multimodal-survival`: risk from slides and omics, after Chen et al. 2022."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from coverslip.cohort.outcomes import SurvivalOutcome
from coverslip.contract.method import (
    Baseline,
    FitContext,
    Input,
    Method,
    Part,
    PartSpec,
    Predictor,
    Range,
    Reusable,
)
from coverslip.core.settings import Settings
from coverslip.nets.schedule import Schedule
from coverslip.reports.sections import Section
from coverslip.slides.settings import AnnotationSchema, Tiling

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.task import Task
    from coverslip.training.saved_model import Model

SLIDES, OMICS, CLINICAL_INPUT = "slides", "omics", "clinical"
NETWORK_NEEDS = {
    "amil": {SLIDES},
    "snn": {OMICS},
    "fusion": {SLIDES, OMICS},
    "concat": {SLIDES, OMICS},
}
INNER_FOLDS = 5  # of the training patients, each of which is validated on by fits that leave it out


class NetworkTraining(Schedule):
    """How the paper's networks are trained."""

    heavy: ClassVar[bool] = True

    members: int = Field(1, ge=1, le=INNER_FOLDS, description="each leaves out its own fifth")
    epochs: int = Field(10, ge=1, le=10_000)
    patience: int | None = Field(None, ge=1, description="default: the last epoch is kept")
    learning_rate: float = Field(2e-4, gt=0)
    weight_decay: float = Field(1e-5, ge=0)
    dropout: float = Field(0.25, ge=0, lt=1)
    l1: float = Field(1e-5, ge=0, description="on the molecular and fusion layers")
    balanced: bool = Field(False, description="draw each time bin and status equally")
    alpha: float = Field(0, ge=0, le=1, description="lowers the weight of the censored")
    censored_bin: Literal["survived", "unknown"] = "survived"
    skip: bool = Field(False, description="feed both modalities past the fusion too")
    max_tiles: int = Field(1024, ge=1, description="drawn from a bag for each training step")


class CellSettings(Settings):
    """Counting cells in the tiles that mattered most."""

    lymphocyte: str = "lymphocyte"
    tumour: str = "tumour"
    top_share: float = Field(0.01, gt=0, le=1)
    til: tuple[int, int, int] = Field((20, 10, 5), description="cells, lymphocytes, tumour cells")
    inclusive: bool = Field(False, description="reaching those counts is enough")


class SurvivalSettings(NetworkTraining):
    """The `model` section of a multimodal-survival study."""

    cox: bool = Field(True, description="a ridge Cox model of each input")
    penalty: float = Field(1.0, gt=0, description="multiplies the Cox models' penalties")
    network: Literal["amil", "snn", "fusion", "concat"] | None = None
    clinical: bool = Field(False, description="cohort.clinical is a third input")
    scaling: Literal["rank", "standard"] = "rank"
    max_genes: int | None = Field(None, ge=1, description="those that vary most")
    cells: CellSettings = CellSettings()


class MultimodalSurvival(Method[SurvivalSettings]):
    """Cox models and networks, blended by how they did on the training patients that
    they left out."""

    name = "multimodal-survival"
    summary = "Predicts a patient's risk and survival from their slides, their omics, or both."
    inputs = frozenset({"bags", "omics"})
    unit = "patient"
    outcome_type = SurvivalOutcome
    settings_type = SurvivalSettings
    primary_metric = "c_index"
    explanation = (
        "Tile risk shows which way each tile points, from the slide's lowest to its highest."
        " Attention, where there is a network, shows which tiles it weighed. The top tiles follow,"
        " and then the omics that moved this patient's risk most."
    )
    parts = {  # noqa: RUF012
        "inputs": PartSpec(("clinical", "scaling", "max_genes")),
        "cox": PartSpec(("penalty",), ("inputs",), {"penalty": Range(0.05, 20, log=True)}),
        "network": PartSpec(
            ("network", *NetworkTraining.model_fields),
            ("inputs",),
            {
                "learning_rate": Range(5e-5, 2e-3, log=True),
                "dropout": Range(0.1, 0.6),
                "l1": Range(1e-6, 1e-3, log=True),
            },
        ),
        "blend": PartSpec(("network", "cox"), ("inputs", "cox", "network")),
        "cells": PartSpec(()),
    }

    def task(self, outcome: SurvivalOutcome) -> Task:
        from coverslip.tasks.survival.task import Survival

        return Survival(outcome)

    def misfits(
        self, settings: SurvivalSettings, reads: frozenset[Input], tiling: Tiling
    ) -> list[str]:
        given = {SLIDES if kind == "bags" else kind for kind in reads}
        if settings.network and (absent := NETWORK_NEEDS[settings.network] - given):
            return [
                f"model.network: {settings.network} needs {absent.pop()}. Use amil or snn alone."
            ]
        if not settings.cox and not settings.network:
            return ["model: without cox, name a network."]
        if not settings.cox and (settings.clinical or given - NETWORK_NEEDS[str(settings.network)]):
            return ["model: without cox, the study has an input that the network does not take."]
        return []

    def schema(self, settings: SurvivalSettings, outcome: Any) -> AnnotationSchema:
        classes = (settings.cells.lymphocyte, settings.cells.tumour, "other")
        return AnnotationSchema(classes, cells=True, optional=True)

    def reusable(self, settings: SurvivalSettings, tiling: Tiling) -> Mapping[str, Reusable]:
        classes = (settings.cells.lymphocyte, settings.cells.tumour)
        return {"cells": Reusable("cell-detection", classes, explains=True)}

    def trains(self, part: str, settings: SurvivalSettings, reads: frozenset[Input]) -> bool:
        return {"cox": settings.cox, "network": bool(settings.network), "cells": False}.get(
            part, True
        )

    def fit(
        self, part: str, data: Dataset, settings: SurvivalSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.multimodal_survival import blend, cox, inputs, network

        fitters = {"inputs": inputs.fit_inputs, "cox": cox.fit_cox, "network": network.fit_networks}
        return fitters.get(part, blend.fit_blend)(data, settings, context)

    def load(
        self, parts: Mapping[str, Part], settings: SurvivalSettings, outcome: Any
    ) -> Predictor:
        from coverslip.methods.multimodal_survival.predictor import RiskPredictor

        return RiskPredictor(parts, settings, outcome)

    def baselines(self, data: Dataset, settings: SurvivalSettings) -> Mapping[str, Baseline]:
        from coverslip.methods.multimodal_survival.cox import plain_ridge

        return {"ridge": plain_ridge(data)}

    def analyse(self, model: Model, data: Dataset, table: pd.DataFrame) -> Iterable[Section]:
        from coverslip.methods.multimodal_survival.report import sections

        return sections(model, data, table)
