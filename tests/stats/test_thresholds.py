import numpy as np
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
