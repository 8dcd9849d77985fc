"""Matching detected points to true ones, and removing duplicate detections."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree


def matches(found: np.ndarray, true: np.ndarray, reach: float) -> int:
    """Count the pairs in a maximum one-to-one matching of points at most `reach` apart."""
    if not len(found) or not len(true):
        return 0
    pairs = KDTree(found).sparse_distance_matrix(KDTree(true), reach, output_type="ndarray")
    ends = tuple(pairs[side].astype(np.int32) for side in "ij")
    graph = csr_array((np.ones(len(pairs), bool), ends), (len(found), len(true)))
    return int((maximum_bipartite_matching(graph) >= 0).sum())


def non_max_suppression(points: np.ndarray, strength: np.ndarray, reach: float) -> np.ndarray:
    """Return a mask of the points to keep: those with no stronger kept point within `reach`."""
    rank = np.argsort(np.argsort(-strength, kind="stable"))
    pairs = KDTree(points).query_pairs(reach, output_type="ndarray")
    pairs = np.take_along_axis(pairs, np.argsort(rank[pairs], axis=1), axis=1)
    keep = np.ones(len(points), bool)
    for stronger, weaker in pairs[np.argsort(rank[pairs[:, 0]], kind="stable")].tolist():
        if keep[stronger]:
            keep[weaker] = False
    return keep
