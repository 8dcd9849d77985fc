import pytest
from statsmodels.stats.multitest import multipletests

from coverslip.tasks.answers import with_unanswered_wrong
from coverslip.tasks.estimates import with_predictions
from coverslip.tasks.multilabel.results import target_results
from coverslip.tasks.multilabel.task import MultiLabel
from support.predictions import target_predictions, values_of

TASK = MultiLabel(0.05)
TABLE = target_predictions({"a": 0, "strong": 3, "b": 0, "weak": 0.9, "c": 0})


def test_each_target_gets_a_result_on_its_own_patients():
    found = target_results(TABLE, 0.05).set_index("target")
    assert list(found.index[found["significant"] == "yes"]) == ["strong", "weak"]
    assert found["q"].to_numpy() == pytest.approx(multipletests(found["p"], method="fdr_bh")[1])
    assert found.loc["a", "patients"] == TABLE["label_a"].count() < len(TABLE)
    assert found["AUC"].between(found["low"], found["high"]).all()
    assert values_of(TASK, TABLE)["mean_auc"] == pytest.approx(found["AUC"].mean(), abs=1e-5)
    assert TASK.findings(TABLE)["targets"].endswith("5%: strong, weak")


def test_a_patient_without_a_score_is_wrong_on_every_target():
    declined = TABLE.assign(score=TABLE["score"].mask(TABLE.index < 20))
    strict = with_unanswered_wrong(TASK, declined)
    assert values_of(TASK, strict)["mean_auc"] < values_of(TASK, declined)["mean_auc"] - 0.05


def test_the_baseline_learns_each_target_from_whoever_has_its_label():
    inputs, new = TABLE[["p_strong"]], TABLE.index >= 100

    def aucs(columns):
        guess = TASK.baseline(TABLE[~new], inputs[columns][~new], inputs[columns][new])
        table = with_predictions(TABLE[new], guess.set_axis(TABLE.index[new]))
        return target_results(table, 0.05).set_index("target")["AUC"]

    assert aucs(["p_strong"])["strong"] > 0.9
    assert (aucs([]) == 0.5).all()
