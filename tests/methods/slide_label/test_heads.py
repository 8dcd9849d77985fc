import numpy as np
import pandas as pd
import pytest

from coverslip.methods.shared.referral_settings import ReferralSettings
from coverslip.methods.slide_label.heads import ClassHead, head_for
from coverslip.tasks.classification.outcome import ClassOutcome
from coverslip.tasks.multilabel.outcome import MultiLabelOutcome
from coverslip.tasks.regression.outcome import ContinuousOutcome


def fitted(outcome, units, outputs, **referral):
    kind = head_for(outcome)
    info = kind.calibrate(outcome, kind.targets(outcome, units), outputs)
    return kind(outcome, info, ReferralSettings(**referral))


def test_an_interval_comes_from_out_of_fold_errors_and_a_count_is_never_negative():
    truth = np.linspace(0, 100, 2000)
    outputs = [np.random.default_rng(0).normal(truth, 10)[:, None]]
    head = fitted(ContinuousOutcome(column="y"), pd.DataFrame({"reference": truth}), outputs)
    wanted = {"score": 50, "score_low": 50 - 16.45, "score_high": 50 + 16.45}
    assert head.row([np.array([50.0])]) == pytest.approx(wanted, abs=1)
    assert head.row([np.array([-2.0])]).items() >= {("score", 0), ("score_low", 0)}


def test_each_target_is_calibrated_on_those_who_have_its_label():
    rng = np.random.default_rng(0)
    units = pd.DataFrame({"label_noise": [1, 0, np.nan, np.nan] * 100, "label_a/b": [0.0, 1] * 200})
    signals = [rng.normal(size=400), rng.normal(4 * units["label_a/b"] - 2)]
    outputs = [np.column_stack([-own, own]) / 2 for own in signals]
    head = fitted(MultiLabelOutcome(column=["noise", "a/b"]), units, outputs, sensitivity=0.9)
    row = head.row([np.zeros(2), np.array([1.0, -1])])
    assert row["p_noise"] == pytest.approx(0.5, abs=0.02)
    assert (row["decision_noise"], row["decision_a/b"]) == ("refer", "0")
    assert list(head.heatmaps([])) == ["score_1_a_b", "score_2_noise"]


def test_unordered_classes_are_drawn_as_the_predicted_one():
    outcome = ClassOutcome(classes=("a", "b/c", "d"))
    head = ClassHead(outcome, {"scaling": [1, 0, 0, 0]}, ReferralSettings())
    ((name, (_, scale)),) = head.heatmaps([np.array([0, 2.0, 0])]).items()
    assert name == "score_b_c"
    assert scale(9 * np.eye(3)) == pytest.approx([0, 1, 0], abs=1e-3)
