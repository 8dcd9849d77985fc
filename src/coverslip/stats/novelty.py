"""How far a sample lies from those that a model was trained on."""

from collections.abc import Mapping

import numpy as np

_FOLDS = 5
_MOST_SAMPLES = 4000


def _fit_gaussian(samples: np.ndarray) -> dict[str, np.ndarray]:
    """Probabilistic PCA: a few leading directions, and one variance for all the others."""
    mean, spread = samples.mean(axis=0), samples.std(axis=0)
    scale = spread + 0.1 * spread.mean() + 1e-9  # a feature that barely varies must not dominate
    z = (samples - mean) / scale
    _, singular, directions = np.linalg.svd(z, full_matrices=False)
    kept = max(1, min(32, len(z) // 4, z.shape[1] // 2))
    variances = singular**2 / len(z) + 1e-9
    rest = variances[kept:].sum() / max(1, z.shape[1] - kept) + 1e-9
    return {
        "mean": mean,
        "scale": scale,
        "directions": np.ascontiguousarray(directions[:kept]),
        "variances": np.r_[variances[:kept], rest],
    }


def _distance(fit: Mapping[str, np.ndarray], samples: np.ndarray) -> np.ndarray:
    z = (samples - fit["mean"]) / fit["scale"]
    along = (z @ fit["directions"].T) ** 2
    across = ((z**2).sum(axis=1) - along.sum(axis=1)).clip(0)
    return np.sqrt((np.column_stack([along, across]) / fit["variances"]).sum(axis=1))


def fit_novelty(samples: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
    """Summarise samples (n, width). The limit is set on groups that each fit did not see.

    Samples of one group, or of no width, give no limit, and so an empty summary.
    """
    if len(set(groups)) < 2 or not samples.size:
        return {}
    rows = np.random.default_rng(0).permutation(len(samples))[:_MOST_SAMPLES]
    samples = samples[rows].astype(float)
    fold = np.unique(groups[rows], return_inverse=True)[1] % _FOLDS
    unseen = [_distance(_fit_gaussian(samples[fold != k]), samples[fold == k]) for k in set(fold)]
    margin = 1 + 15 / len(samples)  # few samples seldom show their own tail
    limit = margin * np.quantile(np.concatenate(unseen), 0.99) + 1e-9
    fit = _fit_gaussian(samples) | {"limit": np.array([limit])}
    return {name: value.astype(np.float32) for name, value in fit.items()}


def novelty(fit: Mapping[str, np.ndarray], samples: np.ndarray) -> np.ndarray:
    """Each sample's Mahalanobis distance over the limit: above 1, it is unlike the others."""
    return _distance(fit, samples.astype(float)) / fit["limit"][0]
