"""Setting some training patients aside, to stop training and to calibrate."""

import numpy as np
import pandas as pd

from coverslip.cohort.splits import assign_folds
from coverslip.core.errors import CoverslipError

_INNER_FOLDS = 5  # one of which validates


def train_val_split(
    patients: np.ndarray, labels: np.ndarray | None, seed: int, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The samples to learn from, and up to `most` of another fifth of the patients."""
    groups = pd.Series(patients, name="patient")
    if groups.nunique() < 2:
        raise CoverslipError("Training needs labels from at least two patients. Add some.")
    classes = pd.Series(np.zeros(len(groups), int) if labels is None else labels)
    shares = min(_INNER_FOLDS, groups.nunique(), classes.value_counts().max())
    share = assign_folds(groups, classes, shares, seed)
    # Rather a share that leaves every class something to learn from, and shows every class.
    ranked = [(classes[share != k].nunique(), classes[share == k].nunique()) for k in range(shares)]
    chosen = max(np.unique(share), key=lambda k: ranked[k])
    validation = np.random.default_rng(seed).permutation(np.flatnonzero(share == chosen))
    return np.flatnonzero(share != chosen), np.sort(validation[:most])
