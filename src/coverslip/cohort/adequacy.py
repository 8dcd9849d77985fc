"""Whether a cohort, once split, has enough of each outcome to train and to evaluate."""

import pandas as pd

from coverslip.cohort.cohort import Cohort
from coverslip.cohort.expectations import Rule, between
from coverslip.cohort.settings import ClassOutcome, Outcome
from coverslip.cohort.splits import TEST, strata

FEWEST_TO_TRAIN = 5


def count_rules(cohort: Cohort, outcome: Outcome) -> list[Rule]:
    """Each training set needs a few patients of each class, and the test set at least one."""
    if isinstance(outcome, ClassOutcome):
        wanted = {name: f"of class '{name}'" for name in outcome.classes}
    else:
        wanted = {"True": "with an event"}
    rows = []
    for name, fold in cohort.split.folds.items():
        label = "the final model" if name == TEST else f"fold {name}"
        sets = [(f"the training set of {label}", fold.train, FEWEST_TO_TRAIN)]
        if name == TEST and fold.held_out:
            sets.append(("the test set", fold.held_out, 1))
        for title, patients, fewest in sets:
            units = cohort.units[cohort.units["patient"].isin(patients)]
            counts = units["patient"].groupby(strata(units)).nunique()
            for value, words in wanted.items():
                count = counts.get(value, 0)
                rows.append((count - fewest, f"{title} has {count} patients {words}, not {fewest}"))
    spare, shown = (pd.Series(column) for column in zip(*rows, strict=True))
    problem = "{value}. Add patients, merge classes, or change the split."
    return [between("Each outcome has enough patients", spare, 0, 1e12, problem, shown)]
