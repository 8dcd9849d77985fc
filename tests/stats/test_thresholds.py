import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from coverslip.stats import thresholds

SEEDS = st.integers(0, 10**6)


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


@pytest.mark.parametrize(("positives", "wanted"), [(19, 0.95), (50, 0.9), (300, 0.95)])
def test_a_threshold_keeps_the_wanted_share_of_new_positives(positives, wanted):
    scores = np.random.default_rng(0).random((2000, positives))
    kept = 1 - np.mean([thresholds.sensitive_threshold(own, wanted) for own in scores])
    assert wanted - 0.003 < kept < wanted + 1 / positives


def test_too_few_positives_for_a_sensitivity_rule_out_nobody():
    assert thresholds.sensitive_threshold(np.linspace(0.5, 1, 18), 0.95) == 0
