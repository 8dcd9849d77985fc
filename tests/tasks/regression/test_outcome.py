import pandas as pd

from coverslip.tasks.regression.outcome import ContinuousOutcome
from support.parsing import parsed

USUAL = [str(40 + number) for number in range(40)]


def test_blanks_are_missing_and_excluded_codes_leave_a_patient_out():
    outcome = ContinuousOutcome(column="y", exclude=["-9"])
    rows, problems = parsed(outcome, y=["61,5", "[Not Available]", "-9", *USUAL])
    assert not problems
    assert rows["reference"][:3].fillna(0).tolist() == [61.5, 0, 0]
    assert rows["excluded"].count() == 1


def test_units_codes_and_outliers_are_named_by_row_until_confirmed():
    outcome, cells = ContinuousOutcome(column="y"), ["61 y", "999", "6500", *USUAL]
    _, problems = parsed(outcome, y=cells)
    assert [problem.split(": y is")[0] for problem in problems] == [
        f"t.csv, row {row}" for row in (2, 3, 4)
    ]
    assert len(parsed(outcome, {"confirmed": ["y"]}, y=cells)[1]) == 1


def test_folds_are_stratified_by_quartile_where_there_are_patients_enough():
    def sizes(values):
        units = pd.DataFrame({"reference": values})
        return ContinuousOutcome(column="y").strata(units).value_counts().to_dict()

    assert sizes(range(100)) == dict.fromkeys(["y <25", "y 25 to <50", "y 50 to <75", "y ≥75"], 25)
    assert sizes([0] * 60 + [7] * 40) == {"y <7": 60, "y ≥7": 40}
    assert sizes(range(30)) == {"y": 30}
