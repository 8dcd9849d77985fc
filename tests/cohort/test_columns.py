import pytest

from coverslip.methods.pdl1_tps.outcome import ScoreOutcome
from coverslip.tasks.classification.outcome import ClassOutcome
from coverslip.tasks.survival.outcome import SurvivalOutcome
from support.parsing import parsed


def survival(happened, censored, unit="months"):
    event = {"column": "e", "happened": happened, "censored": censored}
    return SurvivalOutcome(time="t", unit=unit, event=event)


def test_numeric_labels_and_any_letter_case_are_understood():
    rows, problems = parsed(ClassOutcome(column="y", classes=[0, 1]), y=["0", "1.0", "1"])
    assert (rows["label"].tolist(), problems) == (["0", "1", "1"], [])
    rows, problems = parsed(
        ClassOutcome(column="y", classes=["Neg", "Pos"]), y=["NEG", "pos", "[Not Evaluated]"]
    )
    assert (rows["label"].fillna("").tolist(), problems) == (["Neg", "Pos", ""], [])


def test_an_undeclared_value_is_an_error_with_its_row():
    _, problems = parsed(ClassOutcome(column="y", classes=[0, 1]), y=["0", "2", "1"])
    assert problems == [
        "t.csv, row 3: y is '2', which is not declared."
        " Correct it, or list it in outcome.classes or outcome.exclude."
    ]


@pytest.mark.parametrize(
    ("dead", "alive"), [("1", "0"), ("2", "1"), ("1:DECEASED", "0:LIVING"), ("0", "1")]
)
def test_every_declared_event_coding_gives_the_same_events(dead, alive):
    rows, problems = parsed(survival([dead], [alive]), e=[dead, alive, dead], t=["12", "1,5", "3"])
    assert (rows["event"].tolist(), problems) == ([True, False, True], [])
    assert rows["time_days"].tolist() == pytest.approx([365.25, 45.656, 91.312], abs=0.01)


def test_blank_and_unknown_events_and_bad_times_are_all_reported():
    _, problems = parsed(survival([1], [0]), e=["", "99", "1", "0"], t=["1", "1", "-2", "3 m"])
    assert sorted(problem[:13] for problem in problems) == [
        f"t.csv, row {n}:" for n in (2, 3, 4, 5)
    ]


def test_a_comma_that_could_mark_thousands_is_not_guessed():
    _, problems = parsed(survival([1], [0], "days"), e=["1", "0"], t=["1,234", "56"])
    assert "'1,234'" in problems[0]
    _, problems = parsed(survival([1], [0], "days"), e=["1", "0"], t=["1.234", "5,5"])
    assert "'1.234'" in problems[0]


def test_one_patients_rows_must_agree_but_letter_case_makes_no_new_hospital():
    outcome = ClassOutcome(column="y", classes=["a", "b"])
    rows, problems = parsed(
        outcome, {"site": "h"}, id=["p", "p", "q"], y=["a", "b", "a"], h=["North", "NORTH", "North"]
    )
    assert set(rows["site"]) == {"North"}
    assert problems == ["t.csv, rows 2, 3: the rows of patient 'p' disagree on y. Make them agree."]


def test_scores_are_read_as_pathologists_write_them():
    rows, problems = parsed(
        ScoreOutcome(column="s"), s=["<1", "< 1%", "0,9", "1", "49.9 %", "50", "1-49"]
    )
    assert rows["reference_group"][:6].tolist() == ["<1"] * 3 + ["1 to <50"] * 2 + ["≥50"]
    assert problems == [
        "t.csv, row 8: s is '1-49'. Write a plain number, with no unit or thousands mark."
    ]
