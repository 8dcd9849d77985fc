import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import r2_score

from coverslip.stats import regression


@given(st.integers(0, 10_000), st.sampled_from([1e-6, 1.0, 1e6]), st.sampled_from([0, 2020]))
def test_a_resamples_metrics_are_those_of_its_repeated_rows(seed, scale, offset):
    rng = np.random.default_rng(seed)
    truth = scale * (offset + rng.integers(12, size=40))
    predicted = truth + scale * rng.integers(-5, 6, size=40)
    times = rng.integers(4, size=40)
    repeated = np.repeat(truth, times), np.repeat(predicted, times)
    for ours, theirs in [
        (regression.correlation, pearsonr(*repeated).statistic),
        (regression.rank_correlation, spearmanr(*repeated).statistic),
        (regression.r_squared, r2_score(*repeated)),
    ]:
        assert ours(truth, predicted)(times[None] * 1.0)[0] == pytest.approx(theirs, abs=1e-8)


def test_a_constant_prediction_is_chance_and_a_constant_truth_is_undefined():
    varied, constant, weights = np.arange(7.0), np.full(7, 0.1), np.ones((1, 7))
    assert regression.correlation(varied, constant)(weights) == [0]
    assert np.isnan(regression.correlation(constant, varied)(weights))
    assert np.isnan(regression.r_squared(constant, varied)(weights))


@pytest.mark.parametrize(("count", "level"), [(19, 0.9), (60, 0.8), (400, 0.95)])
def test_intervals_cover_their_level_of_skewed_errors(count, level):
    errors = np.random.default_rng(0).exponential(size=(2000, count))
    low, high = np.array([regression.conformal_offsets(own, level) for own in errors]).T
    assert level - 0.005 < np.mean(np.exp(-low) - np.exp(-high)) < level + 2 / count
