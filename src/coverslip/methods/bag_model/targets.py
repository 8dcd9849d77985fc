"""What a bag model is asked to predict, and the columns that its candidates learn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch


@dataclass(frozen=True)
class Target:
    """One thing to predict.

    Attributes:
        values: For each training patient a class's index or a number; NaN where it is unknown.
        classes: How many classes there are; 0 for a number.
        ordered: The classes lie along one scale, as grades do.
    """

    values: np.ndarray
    classes: int = 0
    ordered: bool = False

    @property
    def basis(self) -> np.ndarray:
        """The matrix that turns its columns into its outputs: a logit for each class, or a value.

        Unordered classes have a column each. Any other target, two classes included, has one.
        """
        if self.classes > 2 and not self.ordered:
            return np.eye(self.classes)
        return np.linspace(-0.5, 0.5, self.classes)[None] if self.classes else np.ones((1, 1))

    def columns(self) -> np.ndarray:
        """Give the values (patients, columns) for candidates to learn."""
        values = np.asarray(self.values, float)[:, None]
        if len(self.basis) == 1:
            return values
        return np.where(np.isnan(values), np.nan, values == np.arange(self.classes))

    def soft_labels(self) -> np.ndarray:
        """Scale `columns` from 0 to 1, for a network's cross-entropy. A number goes by its rank."""
        if self.classes:
            return self.columns() / (self.classes - 1 if len(self.basis) == 1 else 1)
        ranks = pd.DataFrame(self.columns()).rank()
        return ((ranks - 0.5) / ranks.count()).to_numpy()


def column_slices(bases: Sequence[np.ndarray]) -> list[slice]:
    """Say where each target's columns lie among those of all targets."""
    ends = np.cumsum([len(basis) for basis in bases]).tolist()
    return [slice(end - len(basis), end) for basis, end in zip(bases, ends, strict=True)]


class MemberLabels:
    """The soft labels of an ensemble in which each member leaves out one inner fold.

    Attributes:
        values: (patients, columns), with 0 where a label is unknown.
        fold: Each patient's inner fold.
        trains: (patients, members, columns): 1 where that member learns from that label.
        validates: Likewise, where it is validated on that label.
    """

    def __init__(self, targets: Sequence[Target], members: int, seed: int) -> None:
        values = torch.tensor(np.hstack([target.soft_labels() for target in targets])).float()
        # Dealing patients in the order of the first target stratifies a target of any kind.
        order = np.lexsort((np.random.default_rng(seed).random(len(values)), targets[0].values))
        self.values, self.fold = values.nan_to_num(), np.argsort(order) % members
        own = torch.from_numpy(self.fold[:, None] == np.arange(members))[..., None]
        known = ~values.isnan()[:, None]
        self.trains, self.validates = (known & ~own).float(), (known & own).float()

    def left_out(self, outputs: np.ndarray) -> np.ndarray:
        """Keep, of outputs (patients, members, columns), those of each patient's own fold.

        Each fold is moved to the common mean. A member's own offset is noise or, where it follows
        the other folds' share of positives, predicts backwards.
        """
        own = pd.DataFrame(outputs[np.arange(len(self.fold)), self.fold])
        return (own - own.groupby(self.fold).transform("mean") + own.mean()).to_numpy()
