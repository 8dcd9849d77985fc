import numpy as np
import pytest
from scipy.special import expit
from sklearn.calibration import calibration_curve

from coverslip.stats import calibration


def test_calibration_error_and_scaling():
    rng = np.random.default_rng(0)
    z = rng.normal(size=5000) * 2
    happened = rng.random(5000) < expit(z)
    bold = expit(3 * z + 1)
    observed, forecast = calibration_curve(happened, bold, n_bins=10, strategy="uniform")
    wanted = np.abs(observed - forecast) @ np.histogram(bold, 10, (0, 1))[0] / 5000
    assert calibration.calibration_error(bold, happened)(np.ones((1, 5000)))[0] == pytest.approx(
        wanted
    )
    logits = np.column_stack([np.zeros(5000), 3 * z + 1])
    mended = calibration.calibrated(logits, calibration.fit_scaling(logits, happened.astype(int)))
    assert np.abs(mended[:, 1] - expit(z)).max() < 0.03
