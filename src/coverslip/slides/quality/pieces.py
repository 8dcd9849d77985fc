"""Separate pieces of tissue: which repeat one another, and which look like an on-slide control."""

from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components

from coverslip.slides.quality.morphology import (
    Component,
    closed,
    components,
    dilated,
    distance_to,
    without_holes,
)
from coverslip.slides.quality.overview import Overview

_MOST_PIECES = 40
_SMALLEST_SHARE, _SMALLEST_UM2 = 0.01, (5_000, 200_000)  # a share of the tissue, within limits
_ANGLES, _RADII = 120, 32
_ALIKE = 0.8
_SHRINKS_TO = 0.45  # of a section's area, at a deeper level
_FEWEST_COMPARED_PX = 300  # smaller pieces have too little shape, and match by chance
_APART_UM = 2_000  # the fragments of one biopsy lie closer


def find_pieces(view: Overview, section: np.ndarray) -> list[Component]:
    """List the pieces that are large enough to matter, largest first."""
    least, most = map(view.area, _SMALLEST_UM2)
    smallest = float(np.clip(_SMALLEST_SHARE * np.count_nonzero(section), least, most))
    pieces = components(closed(section, 3), max(20, smallest))
    return sorted(pieces, key=lambda piece: -piece.area)[:_MOST_PIECES]


def _polar(piece: Component, view: Overview) -> np.ndarray:
    """Resample a piece's density around its centre (angles, radii), so that turning shifts it."""
    density = (view.density[piece.window] / np.median(piece.of(view.density))).clip(0, 2)
    moments = cv2.moments(piece.pixels.view(np.uint8))
    centre = moments["m10"] / piece.area, moments["m01"] / piece.area
    radius = 2 * np.sqrt((moments["mu20"] + moments["mu02"]) / piece.area)
    margin = round(radius / 5) + 1
    smooth = cv2.GaussianBlur(np.pad(density * piece.pixels, margin), (0, 0), radius / 28)
    around = (centre[0] + margin, centre[1] + margin)
    flags = cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    return cv2.warpPolar(smooth, (_RADII, _ANGLES), around, radius, flags)


def likeness(first: np.ndarray, second: np.ndarray) -> float:
    """Correlate two polar images at their best rotation, mirrored or not.

    Any two ovals or needle cores match as a whole, so their lopsided parts (the odd harmonics)
    must match too.
    """
    one, other = (
        np.fft.rfft(each * np.sqrt(np.arange(_RADII)), axis=0) for each in (first, second)
    )
    harmonic, best = np.arange(len(one))[:, None], 0.0
    for turned in (other, other.conj()):
        scores = []
        for part in (harmonic > 0, harmonic % 2 == 1):
            a, b = one * part, turned * part
            scale = 2 / _ANGLES * np.linalg.norm(a) * np.linalg.norm(b) + 1e-9
            scores.append(np.fft.irfft((a * b.conj()).sum(axis=1), _ANGLES) / scale)
        best = max(best, float(np.minimum(*scores).max()))
    return best


def find_repeats(view: Overview, pieces: list[Component]) -> list[list[Component]]:
    """Group the pieces that are sections of the same tissue."""
    pieces = [piece for piece in pieces if piece.area >= _FEWEST_COMPARED_PX]
    polar, alike = [_polar(piece, view) for piece in pieces], np.eye(len(pieces), dtype=bool)
    for i, j in combinations(range(len(pieces)), 2):
        if pieces[j].area > _SHRINKS_TO * pieces[i].area:
            alike[i, j] = likeness(polar[i], polar[j]) > _ALIKE
    count, group = connected_components(alike, directed=False)
    groups = [[pieces[i] for i in np.flatnonzero(group == k)] for k in range(count)]
    return [each for each in groups if len(each) > 1]


def find_controls(
    view: Overview, pieces: list[Component]
) -> tuple[list[Component], list[Component]]:
    """Compare each group of IHC pieces with the largest group, which is taken for the specimen.

    Returns:
        The likely controls: small, compact, distant, and with far more DAB than the specimen.
        The possible ones: distant or stained otherwise, but perhaps part of the specimen.
    """
    likely, possible, tissue = list[Component](), list[Component](), view.empty()
    # Dense DAB over haematoxylin can pass for eosin, so one large piece without any is enough.
    large = [piece for piece in pieces if piece.area > 0.2 * pieces[0].area]
    if len(pieces) < 2 or all(view.holds_eosin(piece.of) for piece in large):
        return likely, possible
    for piece in pieces:
        piece.add_to(tissue)
    across = 2 * np.sqrt(pieces[0].area / np.pi)
    groups = [
        Component(near.window, pixels, int(pixels.sum()), near.borders)
        for near in components(dilated(tissue, min(view.pixels(_APART_UM), across / 10) / 2), 1)
        for pixels in [near.pixels & tissue[near.window]]
    ]
    specimen, *others = sorted(groups, key=lambda group: -group.area)
    dab, own = (view.blue > 0.2) & (view.blue > 0.9 * view.red), view.empty()
    specimen.add_to(own)
    usual, gaps = specimen.of(dab).mean(), distance_to(own)
    for other in others:
        share = other.of(dab).mean()
        solid = replace(other, pixels=without_holes(other.pixels, other.area / 4))
        apart = other.of(gaps).min() >= view.pixels(_APART_UM)
        like_punch = apart and other.area < 0.8 * specimen.area and solid.elongation < 2.5
        if like_punch and share > 2 * usual + 0.1:
            likely.append(other)
        elif like_punch or max(share, usual) > 1.2 * min(share, usual) + 0.02:
            possible.append(other)
    # A piece right beside the specimen is taken for a fragment of it, unless it has far more DAB.
    far_more = 3 * pieces[0].of(dab).mean() + 0.2
    possible += [near for near in pieces if near.of(own).any() and near.of(dab).mean() > far_more]
    return likely, possible
