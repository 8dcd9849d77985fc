"""From a patient's tiles to their mix of features, and from that to each predictor's
probability."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.outcomes import ClassOutcome
from coverslip.contract.covariates import encoded, unusable
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Overlay, Part, Prediction, Predictor, SlideScore
from coverslip.contract.slide_input import SlideInput, subsample
from coverslip.evaluation.report_sections import heatmap_figures
from coverslip.features.bags import read_grid
from coverslip.methods.key_features import KeyFeatureSettings
from coverslip.methods.key_features.codebook import Codebook, TileAssignments, by_patient, together
from coverslip.methods.key_features.impact import Impacts
from coverslip.methods.key_features.learners import probability
from coverslip.methods.key_features.tiles import SlideTiles, extract_tiles
from coverslip.methods.key_features.train import COMBINED, FEATURES, Matrices
from coverslip.methods.shared.referral import DecisionRule
from coverslip.reports.overlays import class_map, heatmap
from coverslip.reports.sections import Figure
from coverslip.slides.qupath import tile_shapes
from coverslip.slides.source import Grid, SlideError
from coverslip.tasks.survival.task import HIGH, LOW, survival_column

VARIANT = "risk:"  # then the endpoint, the learner and its inputs


class FeaturePredictor(Predictor):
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
        self.coding = self._coding if settings.clinical else {}
        self.columns = list(self.coding)

    def matrices(self, patients: list[TileAssignments], facts: pd.DataFrame) -> Matrices:
        rows = (
            [self.impacts.row(p, on, self._settings.counts == "shares") for p in patients]
            for on in (True, False)
        )
        filtered, unfiltered = map(np.array, rows)
        coded = self._coding and set(self._coding) <= set(facts)
        return Matrices(filtered, unfiltered, encoded(facts, self._coding) if coded else None)

    def _table(
        self, patients: list[TileAssignments], facts: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The registered predictor's columns, and every variant's probability."""
        inputs = self.matrices(patients, facts).inputs(self._part.arrays)
        risks = pd.DataFrame(
            {
                name: probability(fit, inputs[kind])
                for name, fit in self._fits.items()
                if (kind := name.split(":")[2]) in inputs
            }
        )
        chosen = f"{self._settings.learner}:{COMBINED if self._settings.clinical else FEATURES}"
        if isinstance(self._outcome, ClassOutcome):
            later = risks[f"class:{chosen}"].to_numpy()
            rule = DecisionRule(self._part, self._outcome.classes, self._settings.referral)
            return rule.table(np.column_stack([1 - later, later])), risks
        by_horizon = {
            survival_column(h): risks.get(f"{h:g}y:{chosen}", np.nan)
            for h in self._outcome.horizons_years
        }
        score = [*by_horizon.values()][-1]
        usual = np.median(np.concatenate(self._part.info["validation"]))
        table = pd.DataFrame({"score": score, "predicted": np.where(score > usual, HIGH, LOW)})
        # Fitted apart, an early horizon could get a higher risk than a later one.
        return table.assign(
            **{name: 1 - np.minimum(risk, score) for name, risk in by_horizon.items()}
        ), risks

    def predict(self, data: Dataset) -> Prediction:
        patients = by_patient(data, self.book.of_cohort(data, self._settings))
        table, risks = self._table(patients, data.units)
        return Prediction(
            table.join(risks.add_prefix(VARIANT)), np.array([p.mean for p in patients])
        )

    def label(self, feature: int) -> str:
        """A feature's id, and its name if it has been given one."""
        key = self.book.ids[feature]
        return f"{key} {self._settings.names.get(key, ('', ''))[0]}".strip()

    def _described(self, slide: SlideInput) -> dict[str, np.ndarray]:
        """The fields of `TileAssignments`, and the tiles' `coords` if they were cut from pixels."""
        arrays = extract_tiles(slide, self._settings) if self.book.low or self.book.high else {}
        found = self.book.describe(SlideTiles(self._settings.tiles_per_slide, arrays, slide.bag))
        return vars(found) | ({"coords": arrays["coords"]} if arrays else {})

    def _overlay(
        self, slide: SlideInput, coords: np.ndarray | None, found: TileAssignments
    ) -> Overlay:
        if coords is None:
            try:
                grid = read_grid(slide.bag or slide.job.file.path, slide.job.file)
            except SlideError:
                return Overlay()
            rows = subsample(len(grid.coords), self._settings.tiles_per_slide)
            grid = replace(grid, coords=grid.coords[rows])
        else:
            grid = Grid(coords, slide.plan.size0, slide.plan.bounds)
        impact = self.impacts.features[found.feature]
        kept = self.impacts.kept(found)
        shapes = tile_shapes(grid, {"impact": impact, "kept": kept.astype(float)})
        shapes["label"] = pd.Categorical.from_codes(
            found.feature, list(map(self.label, range(self.book.size)))
        )
        picture = slide.plan.thumbnail if slide.job.plan else None
        pictures = {"impact": heatmap(picture, grid, "impact", impact)}
        if picture is not None and self.book.high:
            pictures["filter"] = class_map(
                picture, grid, (~kept).astype(int), ["kept", "discarded"]
            )
        return Overlay(grid=grid, objects={"tile": shapes}, pictures=pictures)

    def score(self, slides: list[SlideInput]) -> SlideScore:
        return self.score_patient(slides, {})

    def score_patient(self, slides: list[SlideInput], facts: Mapping[str, Any]) -> SlideScore:
        described, overlays = [], []
        for slide in slides:
            found = slide.remembered(partial(self._described, slide))
            coords = found.pop("coords", None)
            described.append(TileAssignments(**found))
            overlays.append(self._overlay(slide, coords, described[-1]))
        if not slides:
            return SlideScore({}, np.empty(0), refusal="no slide")
        patient = together(described)
        if self.columns and (unknown := unusable(facts, self._coding)):
            refusal = f"{'; '.join(unknown.values())}; the model needs it, from --table"
            return SlideScore({}, patient.mean, overlays, refusal)
        row = self._table([patient], pd.DataFrame([dict(facts)], index=[0]))[0].iloc[0].to_dict()
        return SlideScore(row, patient.mean, overlays)

    def explain(self, data: Dataset) -> list[Figure]:
        return heatmap_figures(self, data)
