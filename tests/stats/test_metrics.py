import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve
from statsmodels.stats.proportion import proportion_confint

from coverslip.stats import calibration, metrics
from coverslip.stats.intervals import difference, estimate
from coverslip.stats.novelty import fit_novelty, novelty
from coverslip.stats.survival import c_index


@given(st.integers(0, 999), st.integers(2, 4))
def test_weighted_metrics_agree_with_scikit_learn(seed, classes):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(classes), rng.integers(classes, size=40)]
    p = softmax(rng.integers(3, size=(len(labels), classes)), axis=1)  # with many ties
    w = rng.integers(1, 4, len(labels)).astype(float)
    scores = p[:, 1] if classes == 2 else p
    recalls = [metrics.recall(labels, p, k) for k in range(classes)]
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


def test_the_interval_agrees_with_scipys_bootstrap():
    rng = np.random.default_rng(0)
    truth = rng.random(150) < 0.3
    score = truth + rng.normal(size=150)
    ours = estimate(metrics.binary_auc(truth, score), np.arange(150))
    theirs = stats.bootstrap(
        (truth, score),
        reference.roc_auc_score,
        paired=True,
        n_resamples=1500,
        method="percentile",
        rng=1,
    )
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval), abs=0.012)


def test_a_patient_with_five_rows_counts_once():
    rng = np.random.default_rng(0)
    truth, score = np.arange(60) % 2 == 0, rng.normal(size=60)
    once = estimate(metrics.binary_auc(truth, score), np.arange(60))
    five = estimate(metrics.binary_auc(truth.repeat(5), score.repeat(5)), np.arange(60).repeat(5))
    assert five.to_json() == once.to_json()


def test_a_perfect_result_gets_an_exact_bound_and_a_tie_with_itself_none():
    perfect = metrics.mean_of(np.ones(12))
    assert estimate(perfect, np.arange(12)).low == pytest.approx(
        proportion_confint(12, 12, method="beta")[0]
    )
    assert estimate(difference(perfect, perfect), np.arange(12)).to_json() == {
        "value": 0,
        "low": 0,
        "high": 0,
    }


def test_one_class_has_no_auc():
    assert (
        str(estimate(metrics.binary_auc(np.ones(9, bool), np.arange(9.0)), np.arange(9)))
        == "undefined"
    )


def test_calibration_error_and_scaling():
    rng = np.random.default_rng(0)
    z = rng.normal(size=5000) * 2
    happened = rng.random(5000) < expit(z)
    bold = expit(3 * z + 1)
    observed, forecast = calibration_curve(happened, bold, n_bins=10)
    wanted = np.abs(observed - forecast) @ np.histogram(bold, 10, (0, 1))[0] / 5000
    assert calibration.calibration_error(bold, happened)(np.ones((1, 5000)))[0] == pytest.approx(
        wanted
    )
    logits = np.column_stack([np.zeros(5000), 3 * z + 1])
    mended = calibration.calibrated(logits, calibration.fit_scaling(logits, happened.astype(int)))
    assert np.abs(mended[:, 1] - expit(z)).max() < 0.03


def concordance(time, event, risk):
    return c_index(time, event, risk)(np.ones((1, len(time))))[0]


def test_the_c_index_has_the_right_sign_and_ties():
    time, all_events = np.array([1, 2, 3]), np.ones(3, bool)
    assert concordance(time, all_events, np.array([3, 2, 1])) == 1
    assert concordance(time, all_events, np.ones(3)) == 0.5
    assert np.isnan(concordance(time, ~all_events, np.array([3, 2, 1])))


@given(st.integers(0, 999))
def test_the_c_index_counts_pairs(seed):
    rng = np.random.default_rng(seed)
    time, event, risk = rng.random(25), rng.random(25) < 0.7, rng.integers(5, size=25)
    pairs = [
        np.sign(risk[i] - risk[j])
        for i in range(25)
        for j in range(25)
        if event[i] and time[i] < time[j]
    ]
    assert concordance(time, event, risk) == pytest.approx((np.mean(pairs) + 1) / 2)


def test_novelty_spares_fresh_samples_of_the_same_kind_and_marks_others():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 300))

    def draw(count):
        return rng.normal(size=(count, 5)) @ mixing + 0.3 * rng.normal(size=(count, 300))

    fit = fit_novelty(draw(100), np.arange(100))
    assert (novelty(fit, draw(500)) > 1).mean() < 0.02
    assert (novelty(fit, draw(50) + 0.6 * rng.normal(size=300)) > 1).all()
