import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from coverslip.methods.slide_label.method import SlideLabel
from coverslip.mlops.gate import statistical_checks as checks
from coverslip.mlops.gate.policy import Policy
from coverslip.tasks.answers import with_unanswered_wrong
from coverslip.tasks.regression.outcome import ContinuousOutcome
from support.predictions import stand_in_model, values_of

MODEL = stand_in_model(SlideLabel(), ContinuousOutcome(column="age"))


def predictions(bias=0):
    rng = np.random.default_rng(0)
    score = rng.normal(60, 8, 300)
    table = pd.DataFrame({"patient": range(300), "reference": rng.normal(score + bias, 5)})
    return table.assign(score=score, score_low=score - 8.2, score_high=score + 8.2)


def test_errors_are_in_the_outcomes_unit():
    table = predictions()
    found, pair = values_of(MODEL.task, table), (table["reference"], table["score"])
    assert found["mae"] == pytest.approx(mean_absolute_error(*pair))
    assert found["rmse"] == pytest.approx(root_mean_squared_error(*pair))
    assert found["interval_coverage"] == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("bias", "status"), [(0, "pass"), (10, "fail")])
def test_the_gate_notices_a_bias_that_correlation_cannot(bias, status):
    table = predictions(bias)
    assert [check.status for check in checks.floors(MODEL, table, Policy())] == ["pass"]
    assert [check.status for check in checks.calibration(MODEL, table, Policy())] == [status]


def test_declining_the_hardest_patients_gains_nothing():
    table = predictions()
    hard = (table["score"] - table["reference"]).abs() > 8
    declined = with_unanswered_wrong(MODEL.task, table.assign(score=table["score"].mask(hard)))
    assert (
        values_of(MODEL.task, declined)["correlation"] < values_of(MODEL.task, table)["correlation"]
    )
