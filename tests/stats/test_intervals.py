import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference
from statsmodels.stats.proportion import proportion_confint

from coverslip.stats import metrics
from coverslip.stats.intervals import difference, estimate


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
