import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as reference

from coverslip.stats import metrics
from coverslip.stats.intervals import estimate


@given(st.integers(0, 999), st.integers(2, 4))
def test_weighted_metrics_agree_with_scikit_learn(seed, classes):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(classes), rng.integers(classes, size=40)]
    p = softmax(rng.integers(3, size=(len(labels), classes)), axis=1)  # with many ties
    w = rng.integers(1, 4, len(labels)).astype(float)
    scores = p[:, 1] if classes == 2 else p
    recalls = [metrics.recall(labels, p.argmax(axis=1), k) for k in range(classes)]
    for ours, theirs in [
        (
            metrics.auc(labels, p),
            reference.roc_auc_score(labels, scores, sample_weight=w, multi_class="ovr"),
        ),
        (
            metrics.brier(labels, p),
            reference.brier_score_loss(labels, scores, sample_weight=w, scale_by_half=True),
        ),
        (
            metrics.average(recalls),
            reference.balanced_accuracy_score(labels, p.argmax(1), sample_weight=w),
        ),
    ]:
        assert ours(w[None])[0] == pytest.approx(theirs)


def test_one_class_has_no_auc():
    assert (
        str(estimate(metrics.binary_auc(np.ones(9, bool), np.arange(9.0)), np.arange(9)))
        == "undefined"
    )
