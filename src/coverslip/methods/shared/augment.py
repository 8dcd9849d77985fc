"""Augmenting training pixels: flips and rotations, crops and stain jitter."""

import numpy as np

from coverslip.slides.stains import random_staining, remix


def dihedral(image: np.ndarray, orientation: int) -> np.ndarray:
    """Flip and rotate a square into one of its eight orientations, since tissue has no up."""
    return np.rot90(image[::-1] if orientation > 3 else image, orientation)


def cropped(image: np.ndarray, side: int, rng: np.random.Generator | None = None) -> np.ndarray:
    """Crop a square at a random position or, without `rng`, at the centre."""
    spare = len(image) - side
    y, x = (spare // 2,) * 2 if rng is None else rng.integers(spare + 1, size=2)
    return image[y : y + side, x : x + side]


def jitter_stain(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Apply random stain jitter, to imitate the variation between laboratories."""
    image = np.ascontiguousarray(image)
    return remix(image, random_staining(rng, strength)) if strength else image


def augment_tile(tile: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Apply a random flip and rotation, and stain jitter."""
    return jitter_stain(dihedral(tile, int(rng.integers(8))), rng, strength)


def class_balanced_weights(labels: np.ndarray) -> np.ndarray:
    """Give each sample a probability of being drawn, such that every class is drawn equally."""
    sample_weights = 1 / np.bincount(labels)[labels]
    return sample_weights / sample_weights.sum()
