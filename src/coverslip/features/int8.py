"""Synthetic calibration tiles, which set an int8 encoder's quantisation ranges.

They are drawn by rule and not taken from a cohort. So a slide's features do not depend on which
other slides came with it, no held-out patient shapes them, and a model needs no stored pixels.
"""

import cv2
import numpy as np

CALIBRATION = "drawn-1"  # in every int8 recipe; drawing differently needs a new name

# Optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])


def _tile(rng: np.random.RandomState, side: int) -> np.ndarray:
    def noise(across: float, along: float | None = None) -> np.ndarray:
        field = cv2.GaussianBlur(rng.randn(side, side), (0, 0), across, sigmaY=along or across)
        return field / field.std()

    grain = 1 + 0.25 * noise(0.8)
    nuclei = (3 * (noise(rng.uniform(2, 4)) - rng.uniform(0.3, 1.6))).clip(0, 1)
    fibres = (0.6 + 0.35 * noise(*rng.permutation([1.2, rng.uniform(1.2, 7)]))).clip(0)
    tissue = (4 * (noise(rng.uniform(8, 25)) + rng.uniform(0, 2.5))).clip(0, 1)
    amounts = np.zeros((side, side, 3))
    amounts[..., 0] = nuclei * rng.uniform(0.7, 2) + fibres * rng.uniform(0.1, 0.6)
    amounts[..., 1 + (rng.rand() < 0.2)] = fibres * rng.uniform(0.2, 1.2)
    light = 244 * np.exp(-(amounts * (tissue * grain).clip(0)[..., None]) @ _STAINS)
    return (light + rng.randn(side, side, 3) * 2).clip(0, 255).astype(np.uint8)


def calibration_tiles(side: int) -> list[np.ndarray]:
    """Draw textures in the colours of H&E and IHC, the same on every machine."""
    rng = np.random.RandomState(0)  # the legacy generator, whose stream NumPy never changes
    return [_tile(rng, side) for _ in range(32)]
