"""The steps that read outcomes: impact scores, and the predictors over the matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from coverslip.cohort.splits import assign_folds
from coverslip.contract.coding import encode, fit_coding
from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import FitContext, Part
from coverslip.core.errors import CoverslipError
from coverslip.methods.key_features.codebook import Codebook, by_patient
from coverslip.methods.key_features.impact import Impacts, endpoints, impact, shares
from coverslip.methods.key_features.learners import fit_learner
from coverslip.methods.key_features.settings import KeyFeatureSettings, Learner

FEATURES, COMBINED, CLINICAL_ALONE, UNFILTERED = "features", "combined", "clinical", "unfiltered"
_INNER_FOLDS = 5
_CLINICAL_WEIGHT = 3  # so that a penalty suited to a hundred features does not drown one grade


@dataclass(frozen=True)
class Matrices:
    """The patient-by-feature matrix, with and without the filter, and any clinical columns."""

    filtered: np.ndarray
    unfiltered: np.ndarray
    clinical: np.ndarray | None

    def moments(self) -> dict[str, np.ndarray]:
        roots = {FEATURES: np.sqrt(self.filtered), UNFILTERED: np.sqrt(self.unfiltered)}
        return {
            f"moments.{k}": np.array(
                [x.mean(axis=0), x.std(axis=0) + 0.2 * x.std(axis=0).mean() + 1e-9]
            )
            for k, x in roots.items()
        }

    def inputs(self, moments: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Build each variant's standardised inputs. Square roots stabilise the counts' variance."""
        found = {
            name: (np.sqrt(x) - moments[f"moments.{name}"][0]) / moments[f"moments.{name}"][1]
            for name, x in ((FEATURES, self.filtered), (UNFILTERED, self.unfiltered))
        }
        if self.clinical is not None:
            found[CLINICAL_ALONE] = _CLINICAL_WEIGHT * self.clinical.astype(float)
            found[COMBINED] = np.hstack([found[FEATURES], found[CLINICAL_ALONE]])
        return found


def _variants(
    inputs: Mapping[str, np.ndarray], settings: KeyFeatureSettings, filters: bool
) -> list[tuple[str, str]]:
    compared = [
        (kind, name)
        for name in (FEATURES, COMBINED)
        if name in inputs
        for kind in get_args(Learner)
    ]
    if filters:
        compared.append((settings.learner, UNFILTERED))
    if CLINICAL_ALONE in inputs:
        compared.append(("ridge", CLINICAL_ALONE))
    return compared


def fit_predictor(data: Dataset, settings: KeyFeatureSettings, context: FitContext) -> Part:
    """Fit the impact scores, and each variant of the predictor for each endpoint.

    Each training patient's tiles are filtered by out-of-fold impacts, as a new patient's will be;
    otherwise the matrix would leak their outcome.
    """
    book, coding = Codebook(context.earlier), fit_coding(data.units)
    if settings.clinical and not coding:
        raise CoverslipError("model.clinical needs columns in cohort.clinical. Name some.")
    patients = by_patient(data, book.assign_cohort(data, settings))
    targets = endpoints(data.units, data.outcome)
    main, (positive, weights) = [*targets.items()][-1]
    mixes = (
        shares([p.feature for p in patients], book.size),
        shares([p.nodes for p in patients], book.nodes),
    )

    def impacts(included: np.ndarray) -> Impacts:
        return Impacts(*(impact(mix, positive, included, settings.shrinkage) for mix in mixes))

    inner_fold = assign_folds(
        data.units["patient"], pd.Series(positive + 2 * (weights == 0)), _INNER_FOLDS, context.seed
    )
    out_of_fold = [impacts(weights * (inner_fold != k)) for k in range(_INNER_FOLDS)]
    rows = (
        [
            out_of_fold[k].row(p, on, settings.counts == "shares")
            for p, k in zip(patients, inner_fold, strict=True)
        ]
        for on in (True, False)
    )
    filtered, unfiltered = map(np.array, rows)
    clinical = np.array([encode(values, coding) for values in data.clinical()]) if coding else None
    matrices = Matrices(filtered, unfiltered, clinical)
    arrays = matrices.moments() | {
        f"impact.{name}": value for name, value in vars(impacts(weights)).items()
    }
    inputs, info = matrices.inputs(arrays), dict[str, Any](coding=coding)
    registered = (main, settings.learner, COMBINED if settings.clinical else FEATURES)
    for endpoint, (case, weight) in targets.items():
        known = weight > 0
        if (fewest := min(case[known].sum(), (~case[known]).sum())) < _INNER_FOLDS:
            if endpoint == main:
                raise CoverslipError(
                    f"At {main}, only {fewest} training patients are in the rarer class. Change"
                    " outcome.horizons_years."
                )
            continue
        inner = assign_folds(
            data.units["patient"][known], pd.Series(case[known]), _INNER_FOLDS, context.seed
        )
        for kind, name in _variants(inputs, settings, book.high is not None):
            fit, left_out = fit_learner(
                kind, inputs[name][known], case[known], weight[known], inner
            )
            arrays |= {f"{endpoint}:{kind}:{name}/{key}": value for key, value in fit.items()}
            if (endpoint, kind, name) == registered:
                info["validation"] = [
                    np.sort(left_out[case[known] == k]).round(6).tolist() for k in (0, 1)
                ]
    return Part(arrays, info)
