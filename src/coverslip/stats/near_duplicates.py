"""Finding near-duplicates: samples of different groups that are too alike to be independent."""

import numpy as np

_NEIGHBOURS = 10
# A pair is judged by its distance over that to the tenth neighbour. Among the slides of 11 TCGA
# cohorts, two patients' is at least 0.32; a bag and four fifths of itself give about 0.05.
_HIGHEST_RATIO = 0.25
_FALSE_ALARM_RATE = 0.01
_BLOCK_ROWS = 1024


def near_duplicates(samples: np.ndarray, groups: np.ndarray) -> list[tuple[int, int]]:
    """Find near-duplicate pairs of rows of `samples` (n, width) from different `groups`.

    Where samples vary in few directions, some come close by chance, so the limit is lowered.
    """
    names, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(names) < 2 or len(samples) - sizes.max() < 2 * _NEIGHBOURS:
        return []
    spread = samples.std(axis=0, dtype=float)
    z = (samples - samples.mean(axis=0, dtype=float)) / (spread + 0.1 * spread.mean() + 1e-12)
    norms, nearest, distances = (z**2).sum(axis=1), [], []
    for start in range(0, len(z), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        squared = (norms[rows, None] + norms - 2 * z[rows] @ z.T).clip(0)
        squared[group[rows, None] == group] = np.inf
        nearest.append(squared.argmin(axis=1))
        closest = np.partition(squared, 2 * _NEIGHBOURS - 1, axis=1)[:, : 2 * _NEIGHBOURS]
        distances.append(np.sqrt(np.sort(closest, axis=1)))
    first, tenth, twentieth = np.vstack(distances)[:, [0, _NEIGHBOURS - 1, -1]].T
    # Twice the neighbours lie within 2 ** (1 / dimensions) times the distance.
    growth = np.median(np.log2((twentieth + 1e-12) / (tenth + 1e-12)))
    limit = min(_HIGHEST_RATIO, (_FALSE_ALARM_RATE / (len(z) * _NEIGHBOURS)) ** growth)
    close = np.flatnonzero(first < limit * np.minimum(tenth, np.median(tenth)) + 1e-5)
    partners = np.concatenate(nearest)[close]
    return sorted({(int(min(pair)), int(max(pair))) for pair in zip(close, partners, strict=True)})
