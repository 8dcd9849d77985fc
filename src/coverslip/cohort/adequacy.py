"""Checking that a split cohort has enough of each outcome to train and to evaluate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coverslip.cohort.cohort import Cohort
from coverslip.cohort.expectations import Rule, between
from coverslip.cohort.splits import TEST

FEWEST_TO_TRAIN = 5
_FEWEST_ANNOTATED = 2  # one to learn from, and one to validate on


@dataclass(frozen=True)
class RequiredGroup:
    """A kind of patient of whom each training set needs a few.

    Attributes:
        words: What follows "patients" in a message, such as "with an event".
        members: A mask over the cohort's units.
        in_test_set: The test set needs one too.
        in_folds: So does each fold's held-out set.
    """

    words: str
    members: pd.Series | np.ndarray
    in_test_set: bool = False
    in_folds: bool = False
    fewest: int = FEWEST_TO_TRAIN


def count_rules(cohort: Cohort, groups: Sequence[RequiredGroup]) -> list[Rule]:
    """Require enough of each group on each side of each fold. With no groups, count patients."""
    patients, rows = cohort.units["patient"], []
    if not groups and "annotation" in cohort.slides:
        annotated = patients.isin(cohort.slides.dropna(subset="annotation")["patient"])
        groups = [RequiredGroup("with annotations", annotated, fewest=_FEWEST_ANNOTATED)]
    for name, fold in cohort.split.folds.items():
        label = "the final model" if name == TEST else f"fold {name}"
        for group in groups or [RequiredGroup("with an outcome", patients.notna())]:
            sets = [(f"the training set of {label}", fold.train, group.fewest)]
            if name == TEST and fold.held_out and group.in_test_set:
                sets.append(("the test set", fold.held_out, 1))
            elif name != TEST and group.in_folds:
                sets.append((f"the held-out set of {label}", fold.held_out, 1))
            for title, side, fewest in sets:
                count = len(set(patients[group.members]) & set(side))
                rows.append(
                    (count - fewest, f"{title} has {count} patients {group.words}, not {fewest}")
                )
    spare, shown = (pd.Series(column) for column in zip(*rows, strict=True))
    problem = "{value}. Add patients, merge classes, or change the split."
    return [between("Each outcome has enough patients", spare, 0, 1e12, problem, shown)]
