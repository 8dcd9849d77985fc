"""The gate's judgements, on predictions that are made to mislead it."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from coverslip.evaluation.summary import summarise
from coverslip.methods.nodal_burden.method import NodalBurden
from coverslip.methods.nodal_burden.outcome import NodalOutcome
from coverslip.methods.pdl1_tps.groups import group_of
from coverslip.methods.pdl1_tps.method import Pdl1Tps
from coverslip.methods.pdl1_tps.outcome import ScoreOutcome
from coverslip.methods.slide_label.method import SlideLabel
from coverslip.mlops.gate import judge, statistical_checks
from coverslip.mlops.gate.policy import Policy
from coverslip.mlops.gate.verdict import Check, Verdict
from coverslip.tasks.answers import with_unanswered_wrong
from coverslip.tasks.classification.columns import class_columns
from coverslip.tasks.classification.outcome import ClassOutcome
from coverslip.tasks.estimates import primary, within_hospitals

CLASSES = ("neg", "pos")


def model_of(method, outcome):
    """What the gate and the summary ask of a model that has no test set."""
    return SimpleNamespace(
        method=method,
        unit=method.unit,
        outcome=outcome,
        task=outcome.task(),
        test_set=set(),
        reported=lambda table: table,
        name="s/1",
        hash="",
    )


CLASSIFIER = model_of(SlideLabel(), ClassOutcome(classes=CLASSES))
SCORER = model_of(Pdl1Tps(), ScoreOutcome(column="tps"))
STAGER = model_of(NodalBurden(), NodalOutcome(column="nodes"))


def hospitals(signal, seed=0, patients=300, prevalence=(0.2, 0.7)):
    rng = np.random.default_rng(seed)
    site = np.arange(patients) % len(prevalence)
    truth = rng.random(patients) < np.array(prevalence)[site]
    chance = expit(3 * site - 2 + signal * truth + rng.normal(size=patients))
    table = pd.DataFrame(class_columns(np.column_stack([1 - chance, chance]), CLASSES))
    return table.assign(
        patient=range(patients), site=site.astype(str), fold="0", label=np.array(CLASSES)[1 * truth]
    )


def status(table, policy=None):
    (check,) = statistical_checks.within_hospitals(CLASSIFIER, table, policy or Policy())
    return check.status


def test_a_model_that_knows_only_the_hospital_is_refused():
    assert statistical_checks.floors(CLASSIFIER, hospitals(0), Policy())[0].status == "pass"
    assert (status(hospitals(0)), status(hospitals(1))) == ("fail", "pass")
    assert status(hospitals(0), Policy(within_hospitals=False)) == "shown"
    assert status(hospitals(1, prevalence=(0, 1))) == "not computable"
    assert not statistical_checks.within_hospitals(
        CLASSIFIER, hospitals(1, prevalence=[0.5]), Policy()
    )


def test_the_result_within_hospitals_is_a_weighted_mean_of_each_ones():
    table = hospitals(1, prevalence=(0.2, 0.5, 1))
    each = [
        (roc_auc_score(rows["label"], rows["score"]), rows["label"].value_counts().min())
        for site, rows in table.groupby("site")
        if site != "2"
    ]
    values, weights = zip(*each, strict=True)
    found = within_hospitals(CLASSIFIER.task, table)
    assert found.value == pytest.approx(np.average(values, weights=weights))


def test_each_hospitals_row_counts_the_same_class():
    table = hospitals(1)
    summary = summarise(CLASSIFIER, table, {})
    assert summary["counted"] == "of class pos"
    counted = {site: row["events"] for site, row in summary["groups"]["Hospital"].items()}
    assert counted == table[table["label"] == "pos"].groupby("site").size().to_dict()


def scored_slides(answered):
    reference = np.resize([0.0, 20, 80], 200)
    table = pd.DataFrame(
        {"patient": range(200), "fold": "0", "reference": reference, "content": ""}
    )
    table["reference_group"] = [group_of(value, (1, 50)) for value in reference]
    return table.assign(score=table["reference"].where(table.index < answered))


def test_a_model_that_scores_33_of_200_slides_is_judged_on_all_200():
    shy, champion = scored_slides(33), scored_slides(200)
    size = statistical_checks.sample_size(SCORER, shy, Policy())
    assert size.status == "fail" and size.detail.startswith("33 ")
    checks = statistical_checks.floors(SCORER, shy, Policy(floors={"evaluable": 0.5}))
    assert [check.status for check in checks] == ["fail", "fail"]
    other = judge._Scored(SCORER, champion, champion)
    assert judge._comparison(SCORER, shy, other, Policy()).status == "not computable"
    assert judge._comparison(SCORER, scored_slides(150), other, Policy()).status == "fail"
    assert judge._comparison(SCORER, champion, other, Policy()).status == "pass"


@given(st.sampled_from([SCORER, STAGER]), st.integers(0, 1000), st.floats(0.05, 1))
def test_declining_its_mistakes_never_raises_a_models_result(model, seed, share):
    rng, top = np.random.default_rng(seed), 100 if model is SCORER else 20
    reference = (top * rng.random(120) ** 3).round()
    table = pd.DataFrame({"patient": range(120), "reference": reference})
    table["score"] = (reference + rng.normal(0, top / 8, 120)).clip(0, top).round()
    mistaken = (table["score"] - reference).abs().rank(pct=True) > 1 - share
    shy = with_unanswered_wrong(model.task, table.assign(score=table["score"].mask(mistaken)))
    honest, declining = (primary(model.task, t)(np.ones((1, 120)))[0] for t in (table, shy))
    assert declining <= honest + 1e-9


def test_declining_its_mistakes_passes_no_floor_on_another_metric():
    table = scored_slides(200).assign(reference=np.resize([0.0, 5, 80], 200))
    mistaken = (table["reference"] == 5) & (table.index < 120)
    table["score"] = table["reference"].mask(mistaken)
    policy = Policy(floors={"specificity_at_50": 0.9, "correlation": 0.9})
    assert [c.status for c in statistical_checks.floors(SCORER, table, policy)[1:]] == ["fail"] * 2


def test_a_model_worse_than_the_clinical_baseline_needs_a_sign_off_and_says_so():
    weak, clinical = hospitals(0.5), hospitals(4).filter(regex="score|p_")
    (check,) = statistical_checks.baselines(CLASSIFIER, weak, {"clinical": clinical}, Policy())

    def said(check):
        return Verdict("s/1", "", None, None, "", "", False, [check]).headline

    assert said(check) == "s/1 is refused: worse than the clinical baseline."
    signed = Check(check.name, "signed off", check.detail)
    assert said(signed) == "s/1 passes the gate, though it is worse than the clinical baseline."
