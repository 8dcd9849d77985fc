import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn import metrics as theirs
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from coverslip.stats import agreement, froc, thresholds
from coverslip.stats.intervals import estimate
from coverslip.stats.matching import matches, non_max_suppression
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
    assert ours(agreement.kappa(first, second, where, True)) == theirs.cohen_kappa_score(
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


def test_a_share_of_patients_has_the_exact_interval_and_a_perfect_kappa_is_not_certain():
    found = estimate(proportion(np.arange(40) < 37), np.arange(40))
    assert (found.low, found.high) == pytest.approx(proportion_confint(37, 40, method="beta"))
    groups = np.arange(30) % 3
    assert estimate(agreement.kappa(groups, groups, groups >= 0), np.arange(30)).low < 0.85


@given(SEEDS)
def test_matching_is_one_to_one_and_the_most_there_can_be(seed):
    rng = np.random.default_rng(seed)
    found, true = rng.integers(0, 30, (25, 2)), rng.integers(0, 30, (20, 2))
    near = cdist(found, true) <= 5
    assert matches(found, true, 5) == near[linear_sum_assignment(near, maximize=True)].sum()


@given(SEEDS)
def test_suppression_equals_the_greedy_loop(seed):
    rng, kept = np.random.default_rng(seed), []
    points, strength = rng.uniform(0, 30, (40, 2)), rng.random(40)
    for index in np.argsort(-strength):
        if not kept or cdist(points[[index]], points[kept]).min() > 5:
            kept.append(index)
    assert np.flatnonzero(non_max_suppression(points, strength, 5)).tolist() == sorted(kept)


@given(SEEDS)
def test_thresholds_equal_a_search_over_all_of_them(seed):
    rng = np.random.default_rng(seed)
    score = rng.uniform(0.5, 1, 150).round(2)
    right, levels = rng.random(150) < score, np.unique(score)
    calls = {t: (right[score >= t].sum(), (score >= t).sum()) for t in levels}
    safe = [t for t, pair in calls.items() if proportion_confint(*pair, 0.1, "beta")[0] >= 0.8]
    assert thresholds.safe_threshold(score, right, 0.8) == min(safe, default=np.inf)
    best = max((hits / count, count, t) for t, (hits, count) in calls.items() if count > 15)
    assert thresholds.paper_threshold(score, right, 0.1) == best[2]


def test_froc_by_hand():
    # Four slides. One lesion is found before any false peak, one after two, and two never.
    lesions, false = [[0.9, 0.5], [0], [0], []], [[0.8], [0.6], [], []]
    curve = froc.froc_curve(lesions, false)(np.ones((1, 4)))[0]
    assert curve.tolist() == [0.25, 0.5, 0.5, 0.5, 0.5, 0.5]
    assert froc.froc_score(lesions, false)(np.ones((1, 4)))[0] == pytest.approx(2.75 / 6)
