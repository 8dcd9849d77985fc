import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import cohen_kappa_score, recall_score, roc_auc_score

from coverslip.tasks.classification.columns import class_columns
from coverslip.tasks.classification.task import Classification
from support.predictions import CLASSIFIER, hospital_predictions, values_of


def test_ordered_classes_get_weighted_kappas_and_an_auc_each():
    rng, classes = np.random.default_rng(0), ["low", "mid", "high", "top"]
    labels = rng.integers(4, size=200)
    p = softmax(np.eye(4)[labels] + rng.normal(size=(200, 4)), axis=1)
    table = pd.DataFrame(class_columns(p, classes)).assign(label=np.array(classes)[labels])
    found = values_of(Classification(classes, ordered=True), table)
    for key, weights in (("kappa", "quadratic"), ("linear_kappa", "linear")):
        assert found[key] == pytest.approx(cohen_kappa_score(labels, p.argmax(1), weights=weights))
    assert found["class_mid_auc"] == pytest.approx(roc_auc_score(labels == 1, p[:, 1]))
    assert "kappa" not in values_of(Classification(classes), table)


def test_a_pre_screen_is_judged_at_its_own_threshold():
    table = hospital_predictions(2)
    kept, truth = table["score"] >= 0.1, table["label"] == "pos"
    table = table.assign(threshold=0.1, decision=np.where(kept, "refer", "neg"))
    found = values_of(CLASSIFIER.task, table)
    assert found["sensitivity"] == pytest.approx(recall_score(truth, kept))
    assert found["specificity"] == pytest.approx(recall_score(~truth, ~kept))
    assert found["ruled_out"] == pytest.approx(1 - kept.mean())
    assert f"{found['sensitivity']:.3f}" in CLASSIFIER.task.findings(table)["pre-screening"]
