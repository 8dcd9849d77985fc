"""Varying training pixels: orientation, place and staining."""

import numpy as np

from coverslip.slides.stains import random_staining, remix


def dihedral(image: np.ndarray, orientation: int) -> np.ndarray:
    """One of a square's eight orientations, since tissue has no up."""
    return np.rot90(image[::-1] if orientation > 3 else image, orientation)


def cropped(image: np.ndarray, side: int, rng: np.random.Generator | None = None) -> np.ndarray:
    """A square from a random place, or from the middle."""
    spare = len(image) - side
    y, x = (spare // 2,) * 2 if rng is None else rng.integers(spare + 1, size=2)
    return image[y : y + side, x : x + side]


def jitter_stain(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """As another laboratory might have stained it."""
    image = np.ascontiguousarray(image)
    return remix(image, random_staining(rng, strength)) if strength else image


def augment_tile(tile: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """In a random orientation and staining."""
    return jitter_stain(dihedral(tile, int(rng.integers(8))), rng, strength)


def class_balanced_weights(labels: np.ndarray) -> np.ndarray:
    """A chance of being drawn for each sample, such that every class is drawn as often."""
    sample_weights = 1 / np.bincount(labels)[labels]
    return sample_weights / sample_weights.sum()
