"""Ridge Cox regression for far more features than patients, and Breslow's baseline hazard.

lifelines' penalised fit takes minutes at this width, so the likelihood is written out here and
tested against it. Ties are handled as by Breslow.
"""

import numpy as np
from scipy.optimize import minimize


class Risks:
    """The risk sets of some patients."""

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self.times, self._position = np.unique(time, return_inverse=True)
        self._event = event.astype(float)
        self._deaths = np.bincount(self._position, self._event)

    def _at_risk(self, hazard: np.ndarray) -> np.ndarray:
        return np.bincount(self._position, hazard)[::-1].cumsum()[::-1].clip(1e-300)

    def loss(self, risk: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative partial log-likelihood for each patient, and its gradient in `risk`."""
        risk = risk - risk.max()
        hazard = np.exp(risk)
        at_risk = self._at_risk(hazard)
        expected = hazard * (self._deaths / at_risk).cumsum()[self._position]
        total = self._deaths @ np.log(at_risk) - self._event @ risk
        return total / len(risk), (expected - self._event) / len(risk)

    def cumulative_hazard(self, risk: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Of a patient whose risk is 0, at some times; NaN beyond the longest follow-up."""
        steps = np.r_[0, (self._deaths / self._at_risk(np.exp(risk))).cumsum()]
        return np.where(
            at <= self.times[-1], steps[np.searchsorted(self.times, at, "right")], np.nan
        )


def ridge_cox(x: np.ndarray, risks: Risks, penalties: list[float]) -> np.ndarray:
    """Weights (penalties, features) that minimise the loss plus half a penalty times
    their square."""
    x = x - x.mean(axis=0)
    wide = x.shape[1] > len(x)
    values, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    kept = values > 1e-9 * max(values[-1], 1e-9)
    singular, vectors = np.sqrt(values[kept]), vectors[:, kept]
    scores, axes = (
        (vectors * singular, x.T @ vectors / singular) if wide else (x @ vectors, vectors)
    )
    found = np.zeros((len(penalties), len(singular)))
    for row, penalty in zip(found, penalties if len(singular) else [], strict=False):
        scale = (0.3 * singular**2 / len(x) + penalty) ** -0.5  # makes the curvature about even

        def objective(
            u: np.ndarray, scale: np.ndarray = scale, penalty: float = penalty
        ) -> tuple[float, np.ndarray]:
            weights = u * scale
            loss, gradient = risks.loss(scores @ weights)
            return loss + penalty * weights @ weights / 2, scale * (
                gradient @ scores + penalty * weights
            )

        row[:] = scale * minimize(objective, 0 * scale, jac=True, method="L-BFGS-B", tol=1e-11).x
    return found @ axes.T
