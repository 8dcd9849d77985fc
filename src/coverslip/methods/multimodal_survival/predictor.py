"""From whichever inputs a patient has to a risk, a risk group and survival probabilities."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from coverslip.cohort.omics import ENOUGH_OMICS
from coverslip.cohort.values import is_missing
from coverslip.contract.case import Case, mean_of_bags
from coverslip.contract.coding import encode, unusable
from coverslip.contract.covariates import Covariates
from coverslip.contract.dataset import Dataset
from coverslip.contract.overlay import Overlay, by_slide
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.core.errors import CoverslipError
from coverslip.methods.bag_model.scorer import BagScorer
from coverslip.methods.multimodal_survival.blend import NETWORK, key_of
from coverslip.methods.multimodal_survival.explain import (
    Attribution,
    importance,
    integrated_gradients,
    omics_figure,
)
from coverslip.methods.multimodal_survival.inputs import POOLED, SLIDE_VIEWS, Inputs, Scaler
from coverslip.methods.multimodal_survival.network import Networks
from coverslip.methods.multimodal_survival.settings import (
    BAG_MODEL,
    CLINICAL_INPUT,
    OMICS,
    SLIDES,
    SurvivalSettings,
)
from coverslip.methods.shared.highest_tiles import top_tiles_figure
from coverslip.reports.sections import Figure
from coverslip.tasks.survival.columns import HIGH, LOW, survival_column
from coverslip.tasks.survival.outcome import SurvivalOutcome


@dataclass(frozen=True)
class RiskDetails:
    """A patient's scaled inputs, each of one row, and their tiles' attention and risk."""

    inputs: Inputs
    tiles: dict[str, np.ndarray]


def _modalities_of(inputs: Collection[str]) -> str:
    """Name the blend for some inputs. The networks' and the bag model's count as the slides."""
    return key_of(set(inputs).difference(SLIDE_VIEWS))


class RiskPredictor(Predictor[RiskDetails]):
    """The score is a log hazard ratio against the average training patient."""

    def __init__(
        self, parts: Mapping[str, Part], settings: SurvivalSettings, outcome: SurvivalOutcome
    ) -> None:
        self.scaler = Scaler(parts["inputs"])
        self._cox = parts["cox"].arrays
        bag_model = parts[BAG_MODEL]
        self._bag_model = BagScorer(bag_model, settings.bag_model) if bag_model.arrays else None
        self._blends = parts["blend"].info
        self._horizons = outcome.horizons_years
        self.networks = (
            Networks(parts["network"], self.scaler, settings) if settings.network else None
        )
        self._attends = self.networks is not None and SLIDES in self.networks.needs
        genes = self.scaler.genes
        self.covariates = Covariates(
            self.scaler.coding, (), genes, self.scaler.scale if genes else None
        )

    def _blend(self, inputs: Collection[str]) -> Mapping[str, Any] | None:
        return self._blends.get(_modalities_of(inputs))

    def risk(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Compute the blended risk, which is differentiable in the inputs for any candidates."""
        nothing, risks = torch.zeros(len(next(iter(inputs.values()))), 0), []
        for name, weight in (self._blend(inputs) or {})["weights"].items():
            if name == NETWORK and self.networks:
                pooled, omics = inputs.get(POOLED, nothing), inputs.get(OMICS, nothing)
                risks.append(weight * self.networks.risk(pooled, omics))
            elif name == BAG_MODEL:
                risks.append(weight * inputs[name][:, 0])
            else:
                risks.append(weight * inputs[name] @ torch.tensor(self._cox[name]))
        return torch.stack(risks).sum(0)

    def scores(self, inputs: Inputs) -> np.ndarray:
        return self.risk({name: torch.from_numpy(x) for name, x in inputs.items()}).double().numpy()

    def of_bag(self, bag: np.ndarray) -> tuple[Inputs, dict[str, np.ndarray]]:
        """Give a bag's inputs and its tiles' values, of which the first ranks their importance."""
        inputs, values = {SLIDES: self.scaler.summaries(mean_of_bags([bag])[None])}, {}
        if self.networks and self._attends:
            ((pooled, values["attention"]),) = self.networks.pool([bag])
            inputs[POOLED] = pooled[None]
        if SLIDES in self._cox:
            values["tile_risk"] = (
                bag @ (self._cox[SLIDES] / self.scaler.arrays["bag_spread"].clip(1e-6))
            ).astype(float)
        if self._bag_model:
            inputs[BAG_MODEL] = np.array(self._bag_model.outputs(bag), "f4")
            tiles, weights = self._bag_model.tile_outputs(bag), self._blends[SLIDES]["weights"]
            values["tile_risk"] *= weights[SLIDES]
            values["tile_risk"] += weights[BAG_MODEL] * tiles.outputs[:, 0]
        return inputs, values

    def _of_table(self, case: Case) -> tuple[Inputs, list[str]]:
        """Scale a patient's omics and clinical values, and say what is missing."""
        inputs, notes, omics = Inputs(), [], self.covariates.omics_of(case)
        if known := int((~np.isnan(omics)).sum()):
            if enough := known >= ENOUGH_OMICS * omics.size:
                inputs[OMICS] = self.scaler.scaled(omics)
            if known < omics.size:
                effect = "the rest count as average" if enough else "too few to use"
                notes.append(f"{known} of {omics.size} omics values are given; {effect}")
        unknown = unusable(case.clinical, self.scaler.coding)
        if len(unknown) < len(self.scaler.coding):
            inputs[CLINICAL_INPUT] = encode(case.clinical, self.scaler.coding)[None]
        if not all(is_missing(case.clinical.get(name)) for name in self.covariates.clinical):
            notes += [f"{why}, and counts as average" for why in unknown.values()]
        return inputs, notes

    def predict(self, case: Case) -> Prediction[RiskDetails]:
        inputs, notes = self._of_table(case)
        bags = case.bags(len(self.scaler.arrays.get("bag_mean", ())))
        pooled, tiles = self.of_bag(np.concatenate(bags)) if bags else ({}, {})
        details, means = RiskDetails(pooled | inputs, tiles), [mean_of_bags([bag]) for bag in bags]
        lacking = key_of(set(self.scaler.modalities) - set(details.inputs))
        if not (blend := self._blend(details.inputs)):
            return Prediction({}, means, details, f"the model needs {lacking} too", notes)
        (score,), based_on = self.scores(details.inputs), _modalities_of(details.inputs)
        row = {"score": score, "predicted": HIGH if score > blend["median"] else LOW}
        for years, hazard in zip(self._horizons, np.array(blend["hazards"], float), strict=True):
            row[survival_column(years)] = np.exp(-hazard * np.exp(score))
        if lacking:
            notes.append(f"no {lacking}, so from {based_on} alone")
        return Prediction(row | {"based_on": based_on}, means, details, notes=notes)

    def overlays(self, case: Case, details: RiskDetails) -> list[Overlay]:
        values = dict(details.tiles)
        if (risks := values.get("tile_risk")) is not None:
            values["tile_risk"] = (risks - risks.min()) / (np.ptp(risks) or 1)
        return by_slide(values, case.slides)

    def diagnostics(
        self, case: Case, details: RiskDetails, annotations: Sequence[pd.DataFrame | None]
    ) -> dict[str, float]:
        """Score each modality alone, where there are several."""
        found, inputs = {}, details.inputs
        for name in self.scaler.modalities if len(self.scaler.modalities) > 1 else ():
            own = (name, *SLIDE_VIEWS) if name == SLIDES else (name,)
            alone = {k: v for k, v in inputs.items() if k in own}
            if self._blend(alone):
                (found[f"score:{name}"],) = self.scores(alone)
        return found

    def reference_embeddings(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        return data.slide_means(), np.array([slide.patient for slide in data.slides])

    def explain(self, case: Case, details: RiskDetails) -> list[Figure]:
        figures = []
        try:
            if case.slides:
                figures += super().explain(case, details)
                figures.append(top_tiles_figure(case, importance(details.tiles), "The top tiles"))
        except CoverslipError:  # the slides, or their tiles' places, may not be here
            if not figures and OMICS not in details.inputs:
                raise
        if OMICS in details.inputs:
            attribution = self.attribute(details.inputs).of[OMICS][0]
            figures.append(omics_figure(self.scaler.genes, attribution, details.inputs[OMICS][0]))
        return figures

    def attribute(self, inputs: Inputs) -> Attribution:
        """Attribute each risk's distance from the average training patient's, who is 0 in all."""
        baseline = {name: np.zeros_like(x) for name, x in inputs.items()}
        if self.networks and POOLED in baseline:
            baseline[POOLED] += self.networks.usual
        return integrated_gradients(self.risk, inputs, baseline, linear=not self.networks)
