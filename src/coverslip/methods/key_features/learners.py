"""Lasso, ridge and an SVM, tuned and calibrated on inner folds, and kept as plain arrays."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from coverslip.core.threads import one_blas_thread
from coverslip.stats.metrics import binary_auc

_STRENGTHS = {"lasso": (0.05, 0.15, 0.5), "ridge": (0.003, 0.02, 0.15), "svm": (0.3, 1, 3)}


def _fit(
    kind: str, strength: float, x: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import SVC

    if kind == "svm":
        svm: Any = SVC(C=strength, gamma=0.5 / x.shape[1], class_weight="balanced")
        svm.fit(x, positive, weights)
        return {
            "support": svm.support_vectors_,
            "weights": svm.dual_coef_[0],
            "bias": svm.intercept_,
        }
    lasso = {"l1_ratio": 1, "solver": "liblinear", "random_state": 0} if kind == "lasso" else {}
    with warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(alpha=1 / strength, class_weight="balanced", **lasso)
        model.fit(x, positive, weights)
    return {"weights": model.coef_[0], "bias": model.intercept_}


def _decision(fit: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    if "support" in fit:
        x = np.exp(-0.5 / x.shape[1] * cdist(x, fit["support"], "sqeuclidean"))
    return x @ fit["weights"] + fit["bias"]


@one_blas_thread()
def fit_learner(
    kind: str, x: np.ndarray, positive: np.ndarray, weights: np.ndarray, inner_fold: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Fit to standardised inputs, with Platt scaling. Also give the out-of-fold probabilities."""
    from sklearn.linear_model import LogisticRegression

    weights, tried = weights / weights.mean(), {}
    for strength in _STRENGTHS[kind]:
        tried[strength] = np.zeros(len(x))
        for held in (inner_fold == k for k in np.unique(inner_fold)):
            tried[strength][held] = _decision(
                _fit(kind, strength, x[~held], positive[~held], weights[~held]), x[held]
            )
    strength = max(tried, key=lambda key: binary_auc(positive, tried[key])(weights[None])[0])
    scale = tried[strength].std() + 1e-9
    platt = LogisticRegression(alpha=0.1).fit(tried[strength][:, None] / scale, positive, weights)
    slope, offset = platt.coef_[0, 0] / scale, platt.intercept_[0]
    if slope * scale < 0.05:  # no signal in validation: keep the ranking, near the prevalence
        prevalence = np.average(positive, weights=weights)
        slope = 0.05 / scale
        offset = np.log(prevalence / (1 - prevalence)) - slope * tried[strength].mean()
    fit = _fit(kind, strength, x, positive, weights) | {"scaling": np.array([slope, offset])}
    return fit, expit(slope * tried[strength] + offset)


def probability(fit: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    """Predict each row's calibrated probability of the positive class."""
    return expit(fit["scaling"][0] * _decision(fit, x) + fit["scaling"][1])
