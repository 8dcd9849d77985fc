"""The gate's judgements, on predictions that are made to mislead it."""

import numpy as np
import pandas as pd

import coverslip
from coverslip.mlops.gate import judge, statistical_checks
from coverslip.mlops.gate.policy import Policy
from coverslip.mlops.gate.statistical_checks import compare
from coverslip.mlops.gate.verdict import Check, Verdict
from coverslip.stats.intervals import Estimate, difference, estimate
from coverslip.stats.metrics import binary_auc
from support.predictions import CLASSIFIER, SCORER, hospital_predictions, tps_predictions


def status(table, policy=None):
    (check,) = statistical_checks.within_hospitals(CLASSIFIER, table, policy or Policy())
    return check.status


def test_a_model_that_knows_only_the_hospital_is_refused():
    assert (
        statistical_checks.floors(CLASSIFIER, hospital_predictions(0), Policy())[0].status == "pass"
    )
    assert (status(hospital_predictions(0)), status(hospital_predictions(1))) == ("fail", "pass")
    assert status(hospital_predictions(0), Policy(within_hospitals=False)) == "shown"
    assert status(hospital_predictions(1, prevalence=(0, 1))) == "not computable"
    assert not statistical_checks.within_hospitals(
        CLASSIFIER, hospital_predictions(1, prevalence=[0.5]), Policy()
    )


def test_a_model_that_scores_33_of_200_slides_is_judged_on_all_200():
    shy, champion = tps_predictions(33), tps_predictions(200)
    size = statistical_checks.sample_size(SCORER, shy, Policy())
    assert size.status == "fail" and size.detail.startswith("33 ")
    checks = statistical_checks.floors(SCORER, shy, Policy(floors={"evaluable": 0.5}))
    assert [check.status for check in checks] == ["fail", "fail"]
    other = judge._Scored(SCORER, champion, champion)
    assert judge._comparison(SCORER, shy, other, Policy()).status == "not computable"
    assert judge._comparison(SCORER, tps_predictions(150), other, Policy()).status == "fail"
    assert judge._comparison(SCORER, champion, other, Policy()).status == "pass"


def test_declining_its_mistakes_passes_no_floor_on_another_metric():
    table = tps_predictions(200).assign(reference=np.resize([0.0, 5, 80], 200))
    mistaken = (table["reference"] == 5) & (table.index < 120)
    table["score"] = table["reference"].mask(mistaken)
    policy = Policy(floors={"specificity_at_50": 0.9, "correlation": 0.9})
    assert [c.status for c in statistical_checks.floors(SCORER, table, policy)[1:]] == ["fail"] * 2


def test_a_model_worse_than_the_clinical_baseline_needs_a_sign_off_and_says_so():
    weak, clinical = hospital_predictions(0.5), hospital_predictions(4).filter(regex="score|p_")
    (check,) = statistical_checks.baselines(CLASSIFIER, weak, {"clinical": clinical}, Policy())

    def said(check):
        return Verdict("s/1", "", None, None, "", "", False, [check]).headline

    assert said(check) == "s/1 is refused: worse than the clinical baseline."
    signed = Check(check.name, "signed off", check.detail)
    assert said(signed) == "s/1 passes the gate, though it is worse than the clinical baseline."


def test_the_gate_can_require_a_ppv_and_coverage(trained):
    work = trained("receptor-status").work("s")
    model, table = coverslip.Model(work / "model"), pd.read_parquet(work / "held_out.parquet")
    table["decision"] = np.where(table["score"] > table["score"].median(), "pos", "refer")

    def refused(**floors):
        return [
            c.name
            for c in statistical_checks.floors(model, table, Policy(floors=floors))
            if c.refuses
        ]

    assert refused(positive_precision=0.3, positive_coverage=0.05) == []
    assert refused(positive_precision=0.99, positive_coverage=0.9) == [
        "PPV (right calls of class pos) floor",
        "Share called pos floor",
    ]


def test_the_three_outcomes_of_a_comparison():
    outcomes = [
        compare(Estimate(0, low, high), 0.05)
        for low, high in [(-0.04, -0.01), (-0.09, 0.01), (-0.09, -0.01), (None, None)]
    ]
    assert outcomes == ["pass", "inconclusive", "fail", "not computable"]


def test_a_model_that_is_worse_by_the_margin_is_seldom_admitted():
    rng, truth, admitted = np.random.default_rng(0), np.arange(100) < 30, 0
    for _ in range(300):
        noise = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 100)
        candidate, champion = (
            binary_auc(truth, truth * d + z) for d, z in zip((1.190, 1.466), noise.T, strict=True)
        )  # AUC 0.80, 0.85
        admitted += (
            compare(estimate(difference(candidate, champion), np.arange(100), 500), 0.05) == "pass"
        )
    assert 0 < admitted <= 15
