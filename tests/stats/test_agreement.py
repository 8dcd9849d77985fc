import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as theirs
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from coverslip.stats import agreement
from coverslip.stats.intervals import estimate
from coverslip.stats.metrics import proportion

SEEDS = st.integers(0, 10**6)


@given(SEEDS)
def test_agreement_equals_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    first, second, weights = rng.integers(0, 3, (3, 60))
    where = rng.random(60) < 0.8
    a, b = (np.repeat(side[where], weights[where]) for side in (first, second))

    def ours(metric):
        return pytest.approx(metric(weights[None].astype(float))[0], abs=1e-9)

    assert ours(agreement.kappa(first, second, where)) == theirs.cohen_kappa_score(a, b)
    assert ours(agreement.kappa(first, second, where, 1)) == theirs.cohen_kappa_score(
        a, b, weights="linear"
    )
    assert ours(agreement.pearson(first, second, where)) == np.corrcoef(a, b)[0, 1]
    calls = agreement.two_by_two(first > 0, second > 0, where)
    for name, score in {
        "sensitivity": theirs.recall_score,
        "precision": theirs.precision_score,
        "accuracy": theirs.accuracy_score,
        "f1": theirs.f1_score,
    }.items():
        assert ours(calls[name]) == score(b > 0, a > 0)
    assert ours(calls["specificity"]) == theirs.recall_score(b == 0, a == 0)
    assert agreement.mcnemar(a > 0, b > 0) == pytest.approx(
        mcnemar(theirs.confusion_matrix(a > 0, b > 0)).pvalue
    )


def test_a_proportion_has_the_exact_interval_and_a_perfect_kappa_is_not_certain():
    found = estimate(proportion(np.arange(40) < 37), np.arange(40))
    assert (found.low, found.high) == pytest.approx(proportion_confint(37, 40, method="beta"))
    groups = np.arange(30) % 3
    assert estimate(agreement.kappa(groups, groups, groups >= 0), np.arange(30)).low < 0.85
