import numpy as np
import pytest
from sklearn.linear_model import Ridge

from coverslip.stats.ridge import fit_ridge


@pytest.mark.parametrize("width", [4, 60])
def test_weights_and_left_out_predictions_equal_scikit_learns(width):
    rng = np.random.default_rng(width)
    x = rng.normal(size=(25, width))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = x[:, 0] + rng.normal(size=25) + 7
    fit, alpha = fit_ridge(x, y[:, None], 5.0), 5.0 * 1.01**2  # the spread has a floor of 1%
    assert fit.weights[:, 0] == pytest.approx(Ridge(alpha).fit(x, y).coef_, abs=1e-6)
    for row in range(25):
        rest = np.arange(25) != row
        alone = Ridge(alpha).fit(x[rest], y[rest]).predict(x[[row]])[0] - y[rest].mean()
        assert fit.left_out[row, 0] == pytest.approx(alone, abs=1e-6)


def test_a_column_is_fitted_on_its_known_rows_alone():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 6)), rng.normal(size=(40, 3))
    y[:15, 1], y[:, 2] = np.nan, np.nan
    together, alone = fit_ridge(x, y), fit_ridge(x[15:], y[15:, [1]])
    assert together.weights[:, [1]] == pytest.approx(alone.weights)
    assert together.left_out[15:, [1]] == pytest.approx(alone.left_out)
    assert together.left_out[:15, [1]] == pytest.approx(x[:15] @ alone.weights + alone.biases)
    assert not together.weights[:, 2].any()


def test_the_penalty_follows_the_strength_of_the_signal():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(200, 30)), rng.normal(size=30)
    noise = rng.normal(size=200)
    fit = fit_ridge(x, np.column_stack([x @ weights + 0.1 * noise, noise]))
    assert fit.weights[:, 0] == pytest.approx(weights, abs=0.05)
    assert np.linalg.norm(fit.weights[:, 1]) < np.linalg.norm(np.linalg.lstsq(x, noise)[0]) / 2
