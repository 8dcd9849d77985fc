"""Out-of-distribution (OOD) scores: how far a sample lies from a model's training samples."""

from collections.abc import Mapping

import numpy as np

_FOLDS = 5
_MAX_SAMPLES = 4000


def _fit_gaussian(samples: np.ndarray) -> dict[str, np.ndarray]:
    """Fit probabilistic PCA: a few leading directions, and one variance for all the others."""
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


def _mahalanobis(fit: Mapping[str, np.ndarray], samples: np.ndarray) -> np.ndarray:
    z = (samples - fit["mean"]) / fit["scale"]
    principal = (z @ fit["directions"].T) ** 2
    residual = ((z**2).sum(axis=1) - principal.sum(axis=1)).clip(0)
    return np.sqrt((np.column_stack([principal, residual]) / fit["variances"]).sum(axis=1))


def fit_novelty(samples: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
    """Fit an OOD detector to samples (n, width), with a limit cross-validated over `groups`.

    Samples of one group, or of no width, give no limit, so the result is empty.
    """
    if len(set(groups)) < 2 or not samples.size:
        return {}
    rows = np.random.default_rng(0).permutation(len(samples))[:_MAX_SAMPLES]
    samples = samples[rows].astype(float)
    fold = np.unique(groups[rows], return_inverse=True)[1] % _FOLDS
    held_out = [
        _mahalanobis(_fit_gaussian(samples[fold != k]), samples[fold == k]) for k in set(fold)
    ]
    margin = 1 + 15 / len(samples)  # few samples seldom show their own tail
    limit = margin * np.quantile(np.concatenate(held_out), 0.99) + 1e-9
    fit = _fit_gaussian(samples) | {"limit": np.array([limit])}
    return {name: value.astype(np.float32) for name, value in fit.items()}


def novelty(fit: Mapping[str, np.ndarray], samples: np.ndarray) -> np.ndarray:
    """Return each sample's Mahalanobis distance divided by the limit. Above 1 means OOD."""
    return _mahalanobis(fit, samples.astype(float)) / fit["limit"][0]
