import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from coverslip.stats.matching import matches, non_max_suppression

SEEDS = st.integers(0, 10**6)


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
