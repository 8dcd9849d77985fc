"""From whichever inputs a patient has to a risk, a risk group and survival probabilities."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import rankdata
from torch import Tensor

from coverslip.cohort.omics import ENOUGH_OMICS, match_case
from coverslip.cohort.outcomes import SurvivalOutcome
from coverslip.contract.covariates import encoded, unusable
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Part, Prediction, Predictor, SlideScore
from coverslip.contract.slide_input import SlideInput
from coverslip.core.errors import CoverslipError
from coverslip.evaluation.report_sections import by_slide
from coverslip.features.bags import read_bags
from coverslip.methods.multimodal_survival import CLINICAL_INPUT, OMICS, SLIDES, SurvivalSettings
from coverslip.methods.multimodal_survival.blend import NETWORK, key_of
from coverslip.methods.multimodal_survival.inputs import Scaler, bag_summary
from coverslip.methods.multimodal_survival.network import Networks
from coverslip.reports.sections import Figure
from coverslip.slides.source import SlideError
from coverslip.tasks.survival.task import HIGH, LOW, survival_column

POOLED = "pooled"  # the networks' view of the slides
_FEWEST_OFF_SCALE = 5
Inputs = dict[str, np.ndarray]


def _off_scale(kinds: list[str]) -> str:
    return (
        f"the {' and '.join(kinds)} values are on another scale than the training patients';"
        " normalise them in the same way"
    )


class RiskPredictor(Predictor):
    """The score is a log hazard ratio against the average training patient."""

    def __init__(
        self, parts: Mapping[str, Part], settings: SurvivalSettings, outcome: SurvivalOutcome
    ) -> None:
        self.scaler = Scaler(parts["inputs"])
        self.settings = settings
        self.detector = parts["cells"]
        self._cox = parts["cox"].arrays
        self._blends = parts["blend"].info
        self._horizons = outcome.horizons_years
        self.networks = (
            Networks(parts["network"], self.scaler, settings) if settings.network else None
        )
        self._attends = self.networks is not None and SLIDES in self.networks.needs
        self.columns, self.coding = [*self.scaler.genes, *self.scaler.coding], self.scaler.coding

    def _blend(self, inputs: Collection[str]) -> Mapping[str, Any] | None:
        return self._blends.get(key_of(set(inputs) - {POOLED}))

    def risk(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Differentiable in its inputs, whichever candidates are in the blend."""
        nothing, risks = torch.zeros(len(next(iter(inputs.values()))), 0), []
        for name, weight in (self._blend(inputs) or {})["weights"].items():
            if name == NETWORK and self.networks:
                risks.append(
                    weight
                    * self.networks.risk(inputs.get(POOLED, nothing), inputs.get(OMICS, nothing))
                )
            else:
                risks.append(weight * inputs[name] @ torch.tensor(self._cox[name]))
        return torch.stack(risks).sum(0)

    def scores(self, inputs: Inputs) -> np.ndarray:
        return self.risk({name: torch.from_numpy(x) for name, x in inputs.items()}).double().numpy()

    def _table(self, inputs: Inputs) -> pd.DataFrame:
        blend, score = self._blend(inputs) or {}, self.scores(inputs)
        table = pd.DataFrame(
            {"score": score, "predicted": np.where(score > blend["median"], HIGH, LOW)}
        )
        for years, hazard in zip(self._horizons, np.array(blend["hazards"], float), strict=True):
            table[survival_column(years)] = np.exp(-hazard * np.exp(score))
        return table

    def of_bag(self, bag: np.ndarray) -> tuple[Inputs, dict[str, np.ndarray]]:
        """A bag's inputs, and its tiles' values, of which the first says which mattered most."""
        inputs, values = {SLIDES: self.scaler.summaries(bag_summary(bag)[None])}, {}
        if self.networks and self._attends:
            ((pooled, values["attention"]),) = self.networks.pool([bag])
            inputs[POOLED] = pooled[None]
        if SLIDES in self._cox:
            values["tile_risk"] = (
                bag @ (self._cox[SLIDES] / self.scaler.arrays["bag_spread"].clip(1e-6))
            ).astype(float)
        return inputs, values

    def of_cohort(self, data: Dataset) -> Inputs:
        inputs = self.scaler.of_cohort(data)
        if self.networks and self._attends:
            inputs[POOLED] = np.array(
                [v for v, _ in self.networks.pool(map(data.bag, data.units["patient"]))]
            )
        return inputs

    def predict(self, data: Dataset) -> Prediction:
        inputs = self.of_cohort(data)
        table = self._table(inputs)
        for name in self.scaler.modalities if len(self.scaler.modalities) > 1 else ():
            alone = {k: v for k, v in inputs.items() if k == name or (k, name) == (POOLED, SLIDES)}
            if self._blend(alone):
                table[f"score:{name}"] = self.scores(alone)
        return Prediction(
            table, data.bag_means() if SLIDES in inputs else np.empty((len(table), 0))
        )

    def familiar(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        means = data.bag_means() if SLIDES in self.scaler.modalities else np.empty((0, 0))
        return means, data.units["patient"].to_numpy()

    def out_of_range(self, units: pd.DataFrame, omics: pd.DataFrame | None) -> np.ndarray:
        odd = super().out_of_range(units, omics)
        if omics is None or not (genes := self.scaler.genes):
            return odd
        values = match_case(omics, genes).reindex(units["patient"], columns=genes)
        kinds = self.scaler.scale.off_scale(values.to_numpy("f4"))
        off = np.array(list(map(bool, kinds)))
        if off.sum() >= max(_FEWEST_OFF_SCALE, len(off) / 5):  # the others may pass by chance
            raise CoverslipError(
                f"For {off.sum()} of {len(off)} patients, {_off_scale(max(kinds, key=len))}."
            )
        return odd | off

    def _of_facts(self, facts: Mapping[str, Any]) -> tuple[Inputs, list[str], list[str]]:
        """The inputs, notes on what is missing, and doubts about the omics' scale."""
        inputs, notes, doubts, genes = Inputs(), [], [], self.scaler.genes
        try:
            omics = np.array([list(map(facts.get, genes))], "f4")
        except (ValueError, TypeError) as error:
            raise SlideError(f"omics must be numbers ({error}).") from None
        if genes and (known := int((~np.isnan(omics)).sum())):
            enough = known >= ENOUGH_OMICS * len(genes)
            if enough:
                inputs[OMICS] = self.scaler.scaled(omics)
                doubts = [_off_scale(own) for own in self.scaler.scale.off_scale(omics) if own]
            fate = "the rest count as average" if enough else "too few to use"
            notes += [f"{known} of {len(genes)} omics values are given; {fate}"] * (
                known < len(genes)
            )
        unknown = unusable(facts, self.scaler.coding)
        given = [name for name in self.scaler.coding if name not in unknown]
        if given or any(pd.notna(facts.get(name)) for name in unknown):
            notes += [f"{why}, and counts as average" for why in unknown.values()]
        if given:
            inputs[CLINICAL_INPUT] = encoded(
                pd.DataFrame([{n: facts[n] for n in given}]), self.scaler.coding
            )
        return inputs, notes, doubts

    def score(self, slides: list[SlideInput]) -> SlideScore:
        return self.score_patient(slides, {})

    def score_patient(self, slides: list[SlideInput], facts: Mapping[str, Any]) -> SlideScore:
        (inputs, notes, doubts), overlays, embedding = self._of_facts(facts), [], np.empty(0)
        if slides:
            bags = read_bags([slide.bag for slide in slides], len(self.scaler.arrays["bag_mean"]))
            own, values = self.of_bag(bag := np.concatenate(bags))
            if "tile_risk" in values:
                values["tile_risk"] = (rankdata(values["tile_risk"]) - 0.5) / len(bag)
            inputs, overlays, embedding = own | inputs, by_slide(values, bags), bag_summary(bag)
        lacking = key_of(set(self.scaler.modalities) - set(inputs))
        if not self._blend(inputs):
            return SlideScore({}, embedding, overlays, f"the model needs {lacking} too", notes)
        row = self._table(inputs).iloc[0].to_dict() | {"based_on": key_of(set(inputs) - {POOLED})}
        notes += [f"no {lacking}, so from {row['based_on']} alone"] * bool(lacking)
        return SlideScore(row, embedding, overlays, notes=notes, doubts=doubts)

    def explain(self, data: Dataset) -> list[Figure]:
        from coverslip.methods.multimodal_survival.explain import patient_figures

        return patient_figures(self, data)
