"""Matching detected points to true ones, and thinning points that mark one thing twice."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree


def matches(found: np.ndarray, true: np.ndarray, reach: float) -> int:
    """The most pairs that can be made, one to one, of points no farther apart than `reach`."""
    if not len(found) or not len(true):
        return 0
    pairs = KDTree(found).sparse_distance_matrix(KDTree(true), reach, output_type="ndarray")
    ends = tuple(pairs[side].astype(np.int32) for side in "ij")
    graph = csr_array((np.ones(len(pairs), bool), ends), (len(found), len(true)))
    return int((maximum_bipartite_matching(graph) >= 0).sum())


def non_max_suppression(points: np.ndarray, strength: np.ndarray, reach: float) -> np.ndarray:
    """Non-maximum suppression: which points have no stronger survivor within `reach`."""
    rank = np.argsort(np.argsort(-strength, kind="stable"))
    pairs = KDTree(points).query_pairs(reach, output_type="ndarray")
    pairs = np.take_along_axis(pairs, np.argsort(rank[pairs], axis=1), axis=1)
    alive = np.ones(len(points), bool)
    for stronger, weaker in pairs[np.argsort(rank[pairs[:, 0]], kind="stable")].tolist():
        if alive[stronger]:
            alive[weaker] = False
    return alive
