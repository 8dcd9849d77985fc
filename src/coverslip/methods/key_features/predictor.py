"""From a patient's tiles to their mix of features, and then to each variant's probability."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.columns import CLINICAL
from coverslip.contract.case import Case
from coverslip.contract.coding import encode, unusable
from coverslip.contract.covariates import Covariates
from coverslip.contract.overlay import Overlay, grid_of
from coverslip.contract.parts import Part
from coverslip.contract.predictor import Prediction, Predictor
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.methods.key_features.codebook import Codebook, TileAssignments, together
from coverslip.methods.key_features.impact import Impacts
from coverslip.methods.key_features.learners import probability
from coverslip.methods.key_features.settings import KeyFeatureSettings
from coverslip.methods.key_features.train import COMBINED, FEATURES, Matrices
from coverslip.methods.shared.referral import DecisionRule
from coverslip.reports.overlays import class_map, heatmap
from coverslip.slides.qupath import tile_shapes
from coverslip.slides.source import Grid, SlideError
from coverslip.tasks.classification.outcome import ClassOutcome
from coverslip.tasks.survival.columns import HIGH, LOW, survival_column

VARIANT = "risk:"  # then the endpoint, the learner and its inputs


class FeaturePredictor(Predictor[list[TileAssignments]]):
    """The score is the probability of the later class, or of the event by the last horizon."""

    def __init__(
        self, parts: Mapping[str, Part], settings: KeyFeatureSettings, outcome: Any
    ) -> None:
        self.book = Codebook(parts)
        self._part = parts["predictor"]
        self._settings = settings
        self._outcome = outcome
        arrays, self._coding = self._part.arrays, self._part.info["coding"]
        self.impacts = Impacts(arrays["impact.features"], arrays["impact.nodes"])
        self._fits = dict[str, Any]()
        for variant, _, key in (name.partition("/") for name in sorted(arrays) if "/" in name):
            self._fits.setdefault(variant, {})[key] = arrays[f"{variant}/{key}"]
        self.covariates = Covariates(self._coding if settings.clinical else {})

    def matrices(
        self, patients: list[TileAssignments], clinical: Sequence[Mapping[str, Any]]
    ) -> Matrices:
        """Build the patient-by-feature matrices, with any `clinical` values beside them."""
        rows = (
            [self.impacts.row(p, on, self._settings.counts == "shares") for p in patients]
            for on in (True, False)
        )
        filtered, unfiltered = map(np.array, rows)
        named = all(key.removeprefix(CLINICAL) in clinical[0] for key in self._coding)
        if not (self._coding and named):
            return Matrices(filtered, unfiltered, None)
        return Matrices(filtered, unfiltered, np.array([encode(c, self._coding) for c in clinical]))

    def _risks(self, case: Case, slides: list[TileAssignments]) -> dict[str, float]:
        """Predict by each variant, under the name `<endpoint>:<learner>:<inputs>`."""
        inputs = self.matrices([together(slides)], [case.clinical]).inputs(self._part.arrays)
        return {
            name: probability(fit, inputs[kind])[0]
            for name, fit in self._fits.items()
            if (kind := name.split(":")[2]) in inputs
        }

    def _row(self, risks: Mapping[str, float]) -> dict[str, Any]:
        chosen = f"{self._settings.learner}:{COMBINED if self._settings.clinical else FEATURES}"
        if isinstance(self._outcome, ClassOutcome):
            rule = DecisionRule(self._part, self._outcome.classes, self._settings.referral)
            positive = risks[f"class:{chosen}"]
            return rule.columns(np.array([1 - positive, positive]))
        by_horizon = {
            survival_column(h): risks.get(f"{h:g}y:{chosen}", np.nan)
            for h in self._outcome.horizons_years
        }
        score = [*by_horizon.values()][-1]
        median = np.median(np.concatenate(self._part.info["validation"]))
        # Fitted apart, an early horizon could get a higher risk than a later one.
        free = {name: 1 - np.minimum(risk, score) for name, risk in by_horizon.items()}
        return {"score": score, "predicted": HIGH if score > median else LOW, **free}

    def _assigned(self, slide: SlideInput) -> TileAssignments:
        most = self._settings.tiles_per_slide
        return TileAssignments(**slide.cached(lambda: vars(self.book.assign(slide, most))))

    def predict(self, case: Case) -> Prediction[list[TileAssignments]]:
        slides = [self._assigned(slide) for slide in case.slides]
        means = [tiles.mean for tiles in slides]
        if unknown := unusable(case.clinical, self.covariates.coding):
            refusal = f"{'; '.join(unknown.values())}; the model needs it, from --table"
            return Prediction({}, means, slides, refusal)
        return Prediction(self._row(self._risks(case, slides)), means, slides)

    def diagnostics(
        self, case: Case, details: list[TileAssignments], annotations: Sequence[pd.DataFrame | None]
    ) -> dict[str, float]:
        if unusable(case.clinical, self.covariates.coding):  # one variant is the refused score
            return {}
        return {VARIANT + name: risk for name, risk in self._risks(case, details).items()}

    def label(self, feature: int) -> str:
        """Give a feature's id, followed by its name if it has one."""
        key = self.book.ids[feature]
        return f"{key} {self._settings.names.get(key, ('', ''))[0]}".strip()

    def _overlay(self, slide: SlideInput, found: TileAssignments) -> Overlay:
        if not len(found.coords):
            try:
                grid = grid_of(slide, Overlay())
            except SlideError:
                return Overlay()
            rows = subsample(len(grid.coords), self._settings.tiles_per_slide)
            grid = replace(grid, coords=grid.coords[rows])
        else:
            grid = Grid(found.coords, slide.plan.size0, slide.plan.bounds)
        impact = self.impacts.features[found.feature]
        kept = self.impacts.kept(found)
        shapes = tile_shapes(grid, {"impact": impact, "kept": kept.astype(float)})
        shapes["label"] = pd.Categorical.from_codes(
            found.feature, list(map(self.label, range(self.book.size)))
        )
        picture = slide.thumbnail
        pictures = {"impact": heatmap(picture, grid, "impact", impact)}
        if picture is not None and self.book.high:
            pictures["filter"] = class_map(
                picture, grid, (~kept).astype(int), ["kept", "discarded"]
            )
        return Overlay(grid=grid, objects={"tile": shapes}, pictures=pictures)

    def overlays(self, case: Case, details: list[TileAssignments]) -> list[Overlay]:
        return list(map(self._overlay, case.slides, details, strict=True))
