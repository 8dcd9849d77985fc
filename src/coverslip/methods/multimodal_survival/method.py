"""What multimodal-survival declares, and how it is trained and loaded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from coverslip.contract.method import Method, Setup
from coverslip.contract.parts import PartSpec, Range, Reusable
from coverslip.methods.multimodal_survival.settings import (
    BAG_MODEL,
    NETWORK_NEEDS,
    SLIDES,
    NetworkTraining,
    SurvivalSettings,
)
from coverslip.slides.settings import AnnotationSchema
from coverslip.tasks.survival.outcome import SurvivalOutcome

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.contract.case import Case
    from coverslip.contract.dataset import Dataset
    from coverslip.contract.inputs import Input
    from coverslip.contract.method import Baseline
    from coverslip.contract.parts import FitContext, Part
    from coverslip.contract.predictor import Predictor
    from coverslip.contract.trained_model import TrainedModel
    from coverslip.reports.sections import Section
    from coverslip.slides.settings import Tiling
_NETWORK_SPACE = {
    "learning_rate": Range(5e-5, 2e-3, log=True),
    "dropout": Range(0.1, 0.6),
    "l1": Range(1e-6, 1e-3, log=True),
}


def _problems(settings: SurvivalSettings, inputs: frozenset[Input]) -> list[str]:
    given = {SLIDES if kind == "bags" else kind for kind in inputs}
    if settings.network and (absent := NETWORK_NEEDS[settings.network] - given):
        return [f"model.network: {settings.network} needs {absent.pop()}. Use amil or snn alone."]
    if settings.bag_model.clinical:
        return ["model.bag_model.clinical: set model.clinical instead."]
    if not settings.cox and not settings.network:
        return ["model: without cox, name a network."]
    if not settings.cox and (settings.clinical or given - NETWORK_NEEDS[str(settings.network)]):
        return ["model: without cox, the study has an input that the network does not take."]
    return []


class MultimodalSurvival(Method[SurvivalSettings]):
    """Cox models and networks, blended by their out-of-fold performance in training."""

    name = "multimodal-survival"
    summary = "Predicts a patient's risk and survival from their slides, their omics, or both."
    inputs = frozenset({"bags", "omics"})
    unit = "patient"
    explanation = (
        "Tile risk shows which way each tile points, from the slide's lowest to its highest."
        " Attention, where a network has any that is not flat, shows which tiles it weighed."
        " The top tiles follow, and then the omics that moved this patient's risk most."
    )
    outcome_type = SurvivalOutcome
    settings_type = SurvivalSettings

    def setup(
        self, settings: SurvivalSettings, outcome: Any, inputs: frozenset[Input], tiling: Tiling
    ) -> Setup:
        cells = (settings.cells.lymphocyte, settings.cells.tumour)
        network = ("network", *NetworkTraining.model_fields)
        penalties = {"penalty": Range(0.05, 20, log=True)}
        parts = {
            "inputs": PartSpec(("clinical", "scaling", "max_genes")),
            "cox": PartSpec(("penalty",), ("inputs",), penalties, enabled=settings.cox),
            BAG_MODEL: PartSpec((BAG_MODEL,), enabled=settings.cox and "bags" in inputs),
            "network": PartSpec(
                network, ("inputs",), _NETWORK_SPACE, enabled=bool(settings.network)
            ),
            "blend": PartSpec(("network", "cox"), ("inputs", "cox", BAG_MODEL, "network")),
            "cells": PartSpec(
                (), enabled=False, reusable=Reusable("cell-detection", cells, explains=True)
            ),
        }
        schema = AnnotationSchema((*cells, "other"), cells=True, optional=True)
        return Setup(parts, annotations=schema, problems=_problems(settings, inputs))

    def fit(
        self, part: str, data: Dataset, settings: SurvivalSettings, context: FitContext
    ) -> Part:
        from coverslip.methods.multimodal_survival.bag_risk import fit_bag_risk
        from coverslip.methods.multimodal_survival.blend import fit_blend
        from coverslip.methods.multimodal_survival.cox import fit_cox
        from coverslip.methods.multimodal_survival.inputs import fit_inputs
        from coverslip.methods.multimodal_survival.network import fit_networks

        fit = {"inputs": fit_inputs, "cox": fit_cox, "network": fit_networks, "blend": fit_blend}
        return (fit | {BAG_MODEL: fit_bag_risk})[part](data, settings, context)

    def load_predictor(
        self, parts: Mapping[str, Part], settings: SurvivalSettings, outcome: Any
    ) -> Predictor[Any]:
        from coverslip.methods.multimodal_survival.predictor import RiskPredictor

        return RiskPredictor(parts, settings, outcome)

    def baselines(
        self, cases: Sequence[Case], settings: SurvivalSettings, outcome: Any
    ) -> Mapping[str, Baseline]:
        from coverslip.methods.multimodal_survival.cox import plain_ridge

        return {"ridge": plain_ridge(cases)}

    def report_sections(
        self, model: TrainedModel, data: Dataset, table: pd.DataFrame
    ) -> Iterable[Section]:
        from coverslip.methods.multimodal_survival.report import sections

        return sections(model, data, table)
