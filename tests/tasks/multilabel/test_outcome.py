import numpy as np
import pandas as pd
import pytest

from coverslip.cohort.assembly import NO_SLIDES
from coverslip.cohort.cohort import Cohort
from coverslip.cohort.splits import Fold, Split
from coverslip.core.errors import CoverslipError
from coverslip.tasks.multilabel.outcome import MultiLabelOutcome
from support.parsing import parsed


def test_a_missing_or_excluded_label_costs_only_its_own_target():
    outcome = MultiLabelOutcome(column=["*_mut", "a mut"], exclude=["failed"])
    rows, problems = parsed(
        outcome, A_mut=["1", "failed", ""], b_MUT=["1.0", "0", "NA"], c=[*"xyz"]
    )
    assert not problems
    assert rows["excluded"].isna().all()
    assert rows.filter(regex="label|positive").fillna(-1).to_dict("list") == {
        "positive_targets": [2, 0, -1],
        "label_A_mut": [1, -1, -1],
        "label_b_MUT": [1, 0, -1],
    }


def test_an_undeclared_value_is_named_with_its_row_and_column():
    outcome = MultiLabelOutcome(column=["*_mut"], classes=["WT", "MUT"])
    _, (problem,) = parsed(outcome, a_mut=["wt", "Mut"], b_mut=["WT", "VUS"])
    assert problem.startswith("t.csv, row 3: b_mut is 'VUS'")


def cohort():
    number = np.arange(60)
    units = pd.DataFrame({"patient": number.astype(str), "positive_targets": 0.0})
    units["label_common"] = np.where(number == 59, np.nan, number % 2)
    units["label_rare"] = (number < 3) * 1.0
    units["label_of one hospital"] = (number < 12) * 1.0
    fold = Fold(list(units["patient"][10:]), list(units["patient"][:10]))
    return Cohort(units, NO_SLIDES, split=Split({"0": fold}))


def test_targets_with_too_few_cases_are_named_and_left_out():
    outcome = MultiLabelOutcome(column="*", min_cases=10)
    kept = outcome.trainable(cohort())
    assert outcome.resolved(kept.units).column == ("common",)
    assert "of one hospital (12), rare (3)" in kept.notes[-1]
    assert kept.left_out == {"59": "no outcome recorded"}


def test_a_study_needs_one_target():
    with pytest.raises(CoverslipError, match=r"common \(29\).*lower outcome.min_cases"):
        MultiLabelOutcome(column="*", min_cases=40).trainable(cohort())
