import numpy as np
import pytest
import statsmodels.api as sm

from coverslip.stats.stacking import fit_stack

SIDES = np.array([-0.5, 0.5])


def test_with_many_rows_the_weights_are_those_of_logistic_and_linear_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(2, [1, 5], size=(20_000, 2))
    truth, design = x @ [1.5, 0.1] - 3, sm.add_constant(x)
    labels = 1.0 * (truth + rng.logistic(size=len(x)) > 0)
    stack = fit_stack(x.T[..., None] * SIDES, labels, np.ones(2))
    found = [np.diff(stack.offsets)[0], *stack.weights]
    assert found == pytest.approx(sm.Logit(labels, design).fit(disp=0).params, rel=0.02)
    values = 100 * truth + rng.normal(0, 50, len(x))
    stack = fit_stack(x.T[..., None], values, np.ones(2))
    found = [*stack.offsets, *stack.weights]
    assert found == pytest.approx(sm.OLS(values, design).fit().params, rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_clear_winner_takes_the_blend_and_equals_share_it(seed):
    rng, labels = np.random.default_rng(seed), np.arange(160) % 2
    noise = rng.normal(size=(3, 160))
    clear = fit_stack((noise + [[0], [0], [4]] * labels)[..., None] * SIDES, labels, np.ones(3))
    alike = fit_stack((noise + 0.5 * labels)[..., None] * SIDES, labels, np.ones(3))
    assert clear.shares[2] > 0.85
    assert alike.shares.min() > 0.2


def test_a_constant_model_gets_no_weight_and_no_share():
    labels = np.arange(50) % 2
    outputs = np.array([labels + np.random.default_rng(0).normal(size=50), np.full(50, 3.0)])
    stack = fit_stack(outputs[..., None] * SIDES, labels, np.ones(2))
    assert (stack.weights[1], stack.shares[1]) == (0, 0)
