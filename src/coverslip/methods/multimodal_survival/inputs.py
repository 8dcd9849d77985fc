"""Scaling omics, bags and clinical columns, with statistics of the training patients alone."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from coverslip.cohort.splits import assign_folds
from coverslip.contract.coding import encode, fit_coding
from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.core.errors import CoverslipError
from coverslip.features.bags import require_width
from coverslip.methods.multimodal_survival.settings import (
    BAG_MODEL,
    CLINICAL_INPUT,
    INNER_FOLDS,
    OMICS,
    SLIDES,
    SurvivalSettings,
)
from coverslip.stats.omics_scale import OmicsScale
from coverslip.stats.quantiles import LEVELS, knots_of, normal_scores

POOLED = "pooled"
SLIDE_VIEWS = (POOLED, BAG_MODEL)  # what the networks and the bag model make of the slides
Inputs = dict[str, np.ndarray]
_LIMIT = 3  # standard deviations


def standardised(values: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Compute clipped z-scores. A missing value, or a constant column, gives 0."""
    scaled = (values - mean) * np.where(
        spread > 1e-6 * (1 + np.abs(mean)), 1 / spread.clip(1e-9), 0
    )
    scaled[np.isnan(scaled)] = 0
    return scaled.clip(-_LIMIT, _LIMIT, out=scaled).astype(np.float32, copy=False)


def _fit_omics(
    omics: pd.DataFrame, settings: SurvivalSettings
) -> tuple[dict[str, Any], dict[str, Any]]:
    omics = omics.loc[:, omics.notna().any()]
    if settings.max_genes:
        deviation = (omics - omics.median()).abs()
        # Mutations have a median deviation of 0, so the mean one breaks ties.
        order = np.lexsort((-deviation.mean(), -deviation.median()))
        omics = omics.iloc[:, np.sort(order[: settings.max_genes])]
    values, genes = omics.to_numpy(np.float32), list(omics)
    knots = knots_of(values)
    scores = normal_scores(values, knots)
    ranked = settings.scaling == "rank"
    with warnings.catch_warnings(action="ignore"):
        arrays = {
            "knots" if ranked else "quantiles": knots,
            "omics_mean": np.nanmean(scores if ranked else values, axis=0),
            "omics_spread": np.nanstd(scores if ranked else values, axis=0),
        }
    return arrays, {"genes": genes, "extremes": OmicsScale(genes, knots).fit_extremes(scores)}


def fit_inputs(data: Dataset, settings: SurvivalSettings, context: FitContext) -> Part:
    """Fit the scalers of each input."""
    arrays, info = dict[str, Any](), dict[str, Any](modalities=[])
    if "bags" in data.reads:
        means, rng = data.bag_means(), np.random.default_rng(context.seed)
        spreads = [
            data.sample(patient, 1000, rng).var(axis=0, dtype="f4")
            for patient in data.units["patient"][:200]
        ]
        arrays |= {"bag_mean": means.mean(axis=0), "bag_spread": means.std(axis=0)}
        arrays["tile_spread"] = np.sqrt(np.mean(spreads, axis=0) + means.var(axis=0)) + 1e-6
        info["modalities"].append(SLIDES)
    if data.omics is not None:
        omics_arrays, omics_info = _fit_omics(data.omics.loc[data.units["patient"]], settings)
        arrays, info = arrays | omics_arrays, info | omics_info
        info["modalities"].append(OMICS)
    if settings.clinical:
        info["clinical"] = fit_coding(data.units)
        if not info["clinical"]:
            raise CoverslipError("model.clinical needs columns in cohort.clinical. Name some.")
        info["modalities"].append(CLINICAL_INPUT)
    return Part(arrays, info)


def inner_folds(data: Dataset, seed: int) -> np.ndarray:
    """Assign each training patient to an inner fold, the same for every part."""
    return assign_folds(data.units["patient"], data.units["event"], INNER_FOLDS, seed)


class Scaler:
    """Applies the scaling that `fit_inputs` fitted. Columns are matched by name."""

    def __init__(self, part: Part) -> None:
        self.arrays, self.modalities = part.arrays, part.info["modalities"]
        self.genes: list[str] = part.info.get("genes", [])
        self.coding: Mapping[str, Any] = part.info.get("clinical", {})
        self._extremes = part.info.get("extremes")

    @cached_property
    def scale(self) -> OmicsScale:
        knots = self.arrays.get("knots", self.arrays.get("quantiles"))
        if knots is None:  # a model of format 1 with `standard` scaling kept only the moments
            normal = ndtri(LEVELS.clip(0.001, 0.999))[:, None].astype("f4")
            knots = self.arrays["omics_mean"] + normal * self.arrays["omics_spread"]
        return OmicsScale(self.genes, knots, self._extremes)

    def omics(self, table: pd.DataFrame) -> np.ndarray:
        return self.scaled(table.reindex(columns=self.genes).to_numpy(np.float32))

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """Scale an array of omics whose columns are `genes`."""
        if "knots" in self.arrays:
            values = normal_scores(values, self.arrays["knots"])
        return standardised(values, self.arrays["omics_mean"], self.arrays["omics_spread"])

    def summaries(self, values: np.ndarray) -> np.ndarray:
        require_width(values, len(self.arrays["bag_mean"]))
        return standardised(values, self.arrays["bag_mean"], self.arrays["bag_spread"])

    def tiles(self, bag: np.ndarray) -> np.ndarray:
        return (bag - self.arrays["bag_mean"]) / self.arrays["tile_spread"]

    def of_cohort(self, data: Dataset) -> dict[str, np.ndarray]:
        """Scale each input of the training patients, with a row for each."""
        found = {}
        if SLIDES in self.modalities:
            found[SLIDES] = self.summaries(data.bag_means())
        if OMICS in self.modalities:
            assert data.omics is not None
            found[OMICS] = self.omics(data.omics.loc[data.units["patient"]])
        if self.coding:
            found[CLINICAL_INPUT] = np.array([encode(row, self.coding) for row in data.clinical()])
        return found
