"""Stain estimation, stain normalisation to a fixed reference, and stain augmentation.

Colours mix linearly in optical density, so all but Reinhard's method are one matrix there.
"""

import cv2
import numpy as np

from coverslip.slides.settings import StainMethod
from coverslip.slides.source import SlideError

# Optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston 2001).
HAEMATOXYLIN, EOSIN, DAB = (
    np.array(stain) / np.linalg.norm(stain)
    for stain in ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78))
)
# The reference is made of numbers and not of a slide, so that no patient shapes it.
_REFERENCE = np.array([(0.56, 0.72, 0.41), (0.22, 0.80, 0.56)])
_REFERENCE_PEAKS = np.array([1.9, 1.0])
_REFERENCE_LAB = np.array([(160.0, 155.0, 113.0), (38.0, 9.0, 7.0)])  # mean, spread; OpenCV's scale
_COUNTERSTAIN_PEAK = 1.0
_DENSITY = np.log(255 / np.arange(256).clip(1)).astype(np.float32)
_MIN_DENSITY = 0.15  # mean density
_SPARSITY = 0.1
_MIN_PIXELS, _MAX_PIXELS = 200, 50_000


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)


def angle_between(first: np.ndarray, second: np.ndarray) -> float:
    """Return the angle between two stain vectors, in degrees."""
    return float(np.degrees(np.arccos(np.clip(_unit(first) @ _unit(second), -1, 1))))


def stained_pixels(rgb: np.ndarray) -> np.ndarray:
    """Sample (n, 3) the pixels that are neither glass nor opaque."""
    pixels = rgb.reshape(-1, 3)
    pixels = pixels[:: len(pixels) // (4 * _MAX_PIXELS) | 1]
    pixels = pixels[(_DENSITY[pixels].mean(axis=1) > _MIN_DENSITY) & (pixels.min(axis=1) > 5)]
    return pixels[:: len(pixels) // _MAX_PIXELS + 1]


def macenko(density: np.ndarray) -> np.ndarray:
    """Estimate two stains (2, 3), haematoxylin first, as the density plane's extreme angles."""
    plane = np.linalg.eigh(density.T @ density)[1][:, :0:-1]
    plane *= np.sign(plane[:, :1].sum())
    along, across = (density @ plane).T
    angles = np.percentile(np.arctan2(across, along), [1, 99])
    stains = _unit((np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T).clip(0))
    return stains[np.argsort(-stains[:, 0])]


def vahadane(density: np.ndarray) -> np.ndarray:
    """Estimate two stains by non-negative matrix factorisation, with a lasso on the amounts."""
    stains, amounts = macenko(density), np.zeros((2, len(density)))
    for _ in range(60):
        fits, overlap = stains @ density.T - _SPARSITY, stains[0] @ stains[1]
        # With two stains the lasso has a closed form: both present, or the better one alone.
        both = (fits - overlap * fits[::-1]) / max(1 - overlap**2, 1e-6)
        alone = fits.clip(0) * (fits >= fits[::-1])
        amounts = np.where((both > 0).all(axis=0), both, alone)
        products, targets = amounts @ amounts.T, amounts @ density
        for k in (0, 1):
            if products[k, k] > 0:
                stains[k] = _unit((targets[k] - products[k, 1 - k] * stains[1 - k]).clip(0))
    return stains[np.argsort(-stains[:, 0])]


def _is_brown(density: np.ndarray) -> np.ndarray:
    red, green, blue = density.T
    return (blue > 1.1 * green) & (green > red)


def describe_ihc(rgb: np.ndarray) -> dict[str, np.ndarray]:
    """Return the optical densities (n, 3) of nearly pure haematoxylin and DAB pixels."""
    density = _DENSITY[stained_pixels(rgb)].astype(float)
    red, _, blue = density.T
    return {"haematoxylin": density[red > 1.3 * blue], "DAB": density[blue > 1.6 * red]}


def _basis(stains: np.ndarray) -> np.ndarray:
    """Return a matrix whose columns are the two stains and the residual, which is kept."""
    return np.vstack([stains, _unit(np.cross(*stains))]).T


def _fit_counterstain(pixels: np.ndarray) -> np.ndarray:
    """Fit haematoxylin only: scaling DAB per slide would turn a negative slide positive."""
    blue = describe_ihc(pixels)["haematoxylin"]
    if len(blue) < _MIN_PIXELS:
        raise SlideError("it shows too little haematoxylin to normalise. Leave tiling.stain out.")
    scale = _COUNTERSTAIN_PEAK / np.percentile(np.linalg.norm(blue, axis=1), 95)
    source, target = (_basis(np.array([h, DAB])) for h in (_unit(blue.mean(axis=0)), HAEMATOXYLIN))
    return target * (np.clip(scale, 0.5, 2), 1, 1) @ np.linalg.inv(source)


def fit_normaliser(rgb: np.ndarray, method: StainMethod) -> np.ndarray:
    """Fit the matrix that `normalise` takes to a sample of one slide's tiles."""
    pixels = stained_pixels(rgb)
    if len(pixels) < _MIN_PIXELS:
        raise SlideError("it is too pale for its stains to be estimated. Leave tiling.stain out.")
    if method == "haematoxylin":
        return _fit_counterstain(pixels)
    density = _DENSITY[pixels].astype(float)
    stains = macenko(density)
    if _is_brown(density).mean() > 0.1 or angle_between(*stains) < 6:
        raise SlideError(
            f"it is brown or shows one stain, as IHC does, and {method} normalisation is for H&E."
            " Set tiling.stain to haematoxylin, or leave it out."
        )
    if method == "reinhard":
        lab = cv2.cvtColor(pixels[None], cv2.COLOR_RGB2LAB)[0]
        scale = (_REFERENCE_LAB[1] / lab.std(axis=0).clip(1)).clip(0.33, 3)
        return np.column_stack([np.diag(scale), _REFERENCE_LAB[0] - scale * lab.mean(axis=0)])
    unmix = np.linalg.inv(_basis(vahadane(density) if method == "vahadane" else stains))
    peaks = np.percentile(density @ unmix[:2].T, 99, axis=0).clip(1e-3)
    return _basis(_unit(_REFERENCE)) * (*(_REFERENCE_PEAKS / peaks).clip(0.25, 4), 1) @ unmix


def remix(rgb: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Multiply a picture's optical densities by a 3 × 3 matrix. White stays white."""
    light = cv2.exp(cv2.transform(cv2.LUT(rgb, _DENSITY), -matrix))
    return cv2.convertScaleAbs(light, alpha=255)


def balanced(rgb: np.ndarray, gains: np.ndarray | None) -> np.ndarray:
    """Multiply each channel of some pictures by its gain, if there are any."""
    if gains is None or not rgb.size:
        return rgb
    return cv2.transform(rgb.reshape(-1, *rgb.shape[-2:]), np.diag(gains)).reshape(rgb.shape)


def normalise(rgb: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Map a picture's colours to the reference's, with a matrix from `fit_normaliser`."""
    if matrix.shape == (3, 3):
        return remix(rgb, matrix)
    lab = cv2.transform(cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB), matrix)
    # Reinhard's shift would tint the glass, so it fades out in pale pixels.
    weight = cv2.LUT(
        cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (_DENSITY / _MIN_DENSITY - 0.5).clip(0, 1)
    )
    return cv2.blendLinear(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB), rgb, weight, 1 - weight)


def random_staining(rng: np.random.Generator, strength: float) -> np.ndarray:
    """Draw a matrix for `remix` that scales each stain by up to `strength` and shifts hues."""
    stains = np.column_stack([HAEMATOXYLIN, EOSIN, DAB])
    scaled = stains * np.exp(rng.uniform(-strength, strength, 3)) @ np.linalg.inv(stains)
    return np.exp(rng.uniform(-strength, strength, (3, 1)) / 3) * scaled
