"""Ridge logistic regression on each bag's mean, which initialises the MIL ensemble."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from coverslip.core.threads import one_blas_thread

_PENALTIES = np.logspace(3.5, -0.5, 9)


@dataclass(frozen=True)
class LinearStart:
    """The ensemble's initial linear weights.

    `weights` is (members, classes, width), `biases` is (members, classes), and `penalties` has the
    ridge penalty on each feature's weight.
    """

    weights: np.ndarray
    biases: np.ndarray
    penalties: np.ndarray


def _fit(x: np.ndarray, labels: np.ndarray, classes: int, penalty: float) -> np.ndarray:
    """Fit one model. Return a row for each class: its weights, then its bias."""
    binary = len(np.unique(labels)) == 2
    with warnings.catch_warnings(action="ignore"):  # a start need not have converged
        model = LogisticRegression(alpha=penalty * (1 if binary else 2)).fit(x, labels)
    coef = np.column_stack([model.coef_, model.intercept_])
    fitted = np.zeros((classes, x.shape[1] + 1))
    fitted[model.classes_] = np.vstack([-coef, coef]) / 2 if binary else coef
    return fitted


@one_blas_thread()
def linear_start(
    means: np.ndarray, labels: np.ndarray, share: np.ndarray, penalty: float | None
) -> LinearStart:
    """Fit one logistic regression per ensemble member, leaving out that member's inner fold.

    `share` gives each bag's inner fold. With no `penalty`, the held-out loss chooses one.
    """
    classes, members = labels.max() + 1, range(share.max() + 1)
    spread = means.std(axis=0) + 0.01  # each feature is penalised on the scale of its means
    x = means / spread
    best: tuple[float, LinearStart] | None = None
    for value in [penalty] if penalty else _PENALTIES:
        fits = np.array([_fit(x[share != k], labels[share != k], classes, value) for k in members])
        start = LinearStart(fits[..., :-1] / spread, fits[..., -1], value * spread**2)
        logits = np.einsum("nw,ncw->nc", means, start.weights[share]) + start.biases[share]
        loss = -log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean()
        if best is None or loss < best[0]:
            best = loss, start
        elif loss > 1.1 * best[0]:
            break
    assert best is not None
    return best[1]
