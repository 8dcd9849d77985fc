"""Splitting off a validation set of training patients, for early stopping and calibration."""

import numpy as np
import pandas as pd

from coverslip.cohort.splits import assign_folds
from coverslip.core.errors import CoverslipError

_INNER_FOLDS = 5  # one of which validates


def train_val_split(
    patients: np.ndarray, labels: np.ndarray | None, seed: int, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Split samples by patient: training rows, and up to `most` validation rows from a fifth."""
    groups = pd.Series(patients, name="patient")
    if groups.nunique() < 2:
        raise CoverslipError("Training needs labels from at least two patients. Add some.")
    classes = pd.Series(np.zeros(len(groups), int) if labels is None else labels)
    folds = min(_INNER_FOLDS, groups.nunique(), classes.value_counts().max())
    fold = assign_folds(groups, classes, folds, seed)
    # Prefer an inner fold that leaves every class in training, and then one that has every class.
    ranked = [(classes[fold != k].nunique(), classes[fold == k].nunique()) for k in range(folds)]
    chosen = max(np.unique(fold), key=lambda k: ranked[k])
    validation = np.random.default_rng(seed).permutation(np.flatnonzero(fold == chosen))
    return np.flatnonzero(fold != chosen), np.sort(validation[:most])
