"""Whether a cohort, once split, has enough of each outcome to train and to evaluate."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from coverslip.cohort.cohort import Cohort
from coverslip.cohort.expectations import Rule, between
from coverslip.cohort.outcomes import ClassOutcome, Outcome, SurvivalOutcome
from coverslip.cohort.splits import EVENT, TEST, strata

FEWEST_TO_TRAIN = 5
_FEWEST_ANNOTATED = 2  # one to learn from, and one to validate on


def _wanted(cohort: Cohort, outcome: Outcome) -> dict[str, pd.Series]:
    """Kinds of patient that training needs, in words, each with the ids of its patients."""
    units = cohort.units
    if isinstance(outcome, ClassOutcome):
        return {f"of class '{c}'": units["patient"][units["label"] == c] for c in outcome.classes}
    if isinstance(outcome, SurvivalOutcome):
        return {"with an event": units["patient"][strata(units) == EVENT]}
    return {"with annotations": cohort.slides["patient"][cohort.slides["annotation"].notna()]}


def count_rules(cohort: Cohort, outcome: Outcome, to_train: Mapping[str, np.ndarray]) -> list[Rule]:
    """Each training set needs a few patients of each kind, and the test set at least one.

    A fold without events has no C-index, so with survival every fold needs one. `to_train` marks
    the units of further kinds, which only training sets need.
    """
    labelled = isinstance(outcome, ClassOutcome | SurvivalOutcome)
    wanted, rows = _wanted(cohort, outcome), []
    also = {words: cohort.units["patient"][mask] for words, mask in to_train.items()}
    for name, fold in cohort.split.folds.items():
        label = "the final model" if name == TEST else f"fold {name}"
        fewest = FEWEST_TO_TRAIN if labelled else _FEWEST_ANNOTATED
        sets = [(f"the training set of {label}", fold.train, fewest)]
        if name == TEST and fold.held_out and labelled:
            sets.append(("the test set", fold.held_out, 1))
        elif name != TEST and isinstance(outcome, SurvivalOutcome):
            sets.append((f"the held-out set of {label}", fold.held_out, 1))
        for title, patients, fewest in sets:
            for words, kind in (wanted | also if patients is fold.train else wanted).items():
                count = len(set(kind) & set(patients))
                rows.append((count - fewest, f"{title} has {count} patients {words}, not {fewest}"))
    spare, shown = (pd.Series(column) for column in zip(*rows, strict=True))
    problem = "{value}. Add patients, merge classes, or change the split."
    return [between("Each outcome has enough patients", spare, 0, 1e12, problem, shown)]
