import pytest

from coverslip.core.errors import CoverslipError
from coverslip.tasks.classification.outcome import ClassOutcome
from support.parsing import parsed


def test_a_cutoff_starts_the_later_class():
    outcome = ClassOutcome(column="y", cutoff="20", merge={"≥20": [">90"]}, exclude=["n.d.", "999"])
    rows, problems = parsed(outcome, y=["19,9", "20", "35 %", ">90", "NA", "N.D.", "999.0"])
    assert not problems
    assert rows["label"].fillna("").tolist() == ["<20", "≥20", "≥20", "≥20", "", "", ""]
    assert rows["excluded"].tolist()[4:] == [None, "y is 'n.d.'", "y is '999'"]


def test_several_cutoffs_make_ordered_classes_and_survive_saving():
    outcome = ClassOutcome(column="y", cutoff=[-1, 50], classes=["low", "mid", "high"])
    assert outcome.ordered
    assert ClassOutcome.parse(outcome.to_json(), "model") == outcome
    assert parsed(outcome, y=["-3", "0", "50"])[0]["label"].tolist() == ["low", "mid", "high"]


def test_text_and_codes_are_not_cut():
    _, problems = parsed(ClassOutcome(column="y", cutoff=20), y=["5", "30", "high", "999"])
    assert [problem.partition(" y is")[0] for problem in problems] == [
        "t.csv, row 4:",
        "t.csv, row 5:",
    ]
    assert all("outcome.exclude" in problem for problem in problems)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"column": "y", "cutoff": "many"}, "valid number"),
        ({"column": "y", "cutoff": [5, 1]}, "above the last"),
        ({"column": "y", "cutoff": 5, "classes": ["a", "b", "c"]}, "makes 2 classes"),
        ({"cutoff": 5}, "column of numbers"),
        ({"column": "y", "continuous": "true"}, "only slide-label predicts a number"),
        ({"column": "*_mut"}, "only slide-label predicts many"),
    ],
)
def test_what_makes_no_classes_is_refused(given, said):
    with pytest.raises(CoverslipError, match=said):
        ClassOutcome.parse(given, "s.yaml")


def test_plain_classes_are_stored_as_the_last_release_stored_them():
    stored = {"column": "y", "classes": ["a", "b"], "merge": {}, "exclude": []}
    assert ClassOutcome.parse(stored, "model").to_json() == stored
