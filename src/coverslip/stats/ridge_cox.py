"""Ridge Cox regression for far more features than patients, and Breslow's baseline hazard.

lifelines' penalised fit takes minutes at this width, so the likelihood is written out here and
tested against it. Ties are handled as by Breslow.
"""

import numpy as np
from scipy.optimize import minimize

from coverslip.core.threads import one_blas_thread


class RiskSets:
    """The risk sets of a Cox model: the patients still at risk at each distinct time."""

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self.times, self._position = np.unique(time, return_inverse=True)
        self._event = event.astype(float)
        self._deaths = np.bincount(self._position, self._event)

    def _at_risk(self, hazard: np.ndarray) -> np.ndarray:
        return np.bincount(self._position, hazard)[::-1].cumsum()[::-1].clip(1e-300)

    def loss(self, risk: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the mean negative partial log-likelihood, and its gradient in `risk`."""
        risk = risk - risk.max()
        hazard = np.exp(risk)
        at_risk = self._at_risk(hazard)
        expected = hazard * (self._deaths / at_risk).cumsum()[self._position]
        total = self._deaths @ np.log(at_risk) - self._event @ risk
        return total / len(risk), (expected - self._event) / len(risk)

    def cumulative_hazard(self, risk: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Return Breslow's baseline (risk 0) at times `at`; NaN past the longest follow-up."""
        steps = np.r_[0, (self._deaths / self._at_risk(np.exp(risk))).cumsum()]
        return np.where(
            at <= self.times[-1], steps[np.searchsorted(self.times, at, "right")], np.nan
        )


@one_blas_thread()
def ridge_cox(x: np.ndarray, risks: RiskSets, penalties: list[float]) -> np.ndarray:
    """Fit a row of Cox weights for each penalty, minimising loss + penalty / 2 * |weights|².

    The products run at the precision of `x`, which is never copied. The penalty keeps the
    curvature even, so a few dozen passes over it are enough at any size.
    """

    def objective(scaled: np.ndarray, scale: float) -> tuple[float, np.ndarray]:
        loss, gradient = risks.loss((x @ (scaled * scale).astype(x.dtype)).astype(float))
        return loss + scaled @ scaled / 2, scale * (gradient.astype(x.dtype) @ x) + scaled

    tolerance = max(float(np.finfo(x.dtype).eps) / 10, 1e-13)
    options = {"jac": True, "method": "L-BFGS-B", "tol": tolerance}
    weights = np.zeros((len(penalties), x.shape[1]))
    for row, penalty in zip(weights, penalties, strict=True):
        row[:] = minimize(objective, row, (penalty**-0.5,), **options).x * penalty**-0.5
    return weights
