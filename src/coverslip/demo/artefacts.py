"""Drawing a laboratory's mishaps on a simulated slide, to test quality control.

Each function takes RGB pixels, their size in microns and a random generator, and returns new ones.
"""

import cv2
import numpy as np

INKS = {
    "black": (25, 25, 30),
    "blue": (30, 60, 180),
    "green": (30, 140, 80),
    "red": (205, 30, 45),
    "orange": (240, 130, 20),
    "violet": (110, 40, 150),
}


def _tissue_point(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    points = 8 * np.argwhere(image[::8, ::8].min(axis=2) < 200)[:, ::-1]
    return points[rng.integers(len(points))]


def _mixed(image: np.ndarray, other: np.ndarray, mask: np.ndarray, soft_px: float) -> np.ndarray:
    share = cv2.GaussianBlur(mask, (0, 0), soft_px).astype("f4") / 255
    return cv2.blendLinear(other.clip(0, 255).astype("u1"), image, share, 1 - share)


def _stroke(image: np.ndarray, width_px: float, rng: np.random.Generator) -> np.ndarray:
    """Mask a gently curved band through the tissue."""
    along = np.linspace(-1, 1, 30) * rng.uniform(0.3, 0.6) * max(image.shape)
    path = (along + 1j * rng.uniform(-0.4, 0.4) * along**2 / along.max()) * np.exp(
        2j * np.pi * rng.random()
    )
    points = np.column_stack([path.real, path.imag]) + _tissue_point(image, rng)
    mask = np.zeros(image.shape[:2], "u1")
    return cv2.polylines(mask, [points.astype("i4")], False, 255, round(width_px))


def _scale_um(image: np.ndarray, mpp: float) -> float:
    """Give a length to size artefacts by, since simulated slides are far smaller than real ones."""
    return min(2000, max(image.shape) * mpp)


def pen(image: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
    """Draw a stroke of any colour, from translucent to opaque."""
    ink, opacity = rng.choice(list(INKS.values())), rng.choice([0, rng.random(), 1])
    inked = ink * (opacity + (1 - opacity) * image / np.float32(245))
    width = rng.uniform(0.05, 0.12) * _scale_um(image, mpp) / mpp
    return _mixed(image, inked, _stroke(image, width, rng), 4 / mpp)


def fold(image: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
    """Lay one or two more layers of the nearby tissue over a band."""
    width, layers = rng.uniform(0.05, 0.1) * _scale_um(image, mpp) / mpp, image.astype("f4")
    for _ in range(rng.integers(1, 3)):
        layers *= np.roll(
            image, (rng.uniform(-0.5, 0.5, 2) * width).astype(int), (0, 1)
        ) / np.float32(245)
    return _mixed(image, layers, _stroke(image, width, rng), 2 / mpp)


def _oval(image: np.ndarray, mpp: float, rng: np.random.Generator) -> tuple[object, ...]:
    across = rng.uniform(0.25, 0.6) * _scale_um(image, mpp) / mpp
    axes = across, across * rng.uniform(0.8, 1)
    return _tissue_point(image, rng).tolist(), axes, rng.uniform(0, 180)


def blur(image: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
    """Put a patch out of focus, by 3 to 12 pixels of a 20× scan or 1.5 to 6 of a coarser one."""
    mask = cv2.ellipse(np.zeros(image.shape[:2], "u1"), _oval(image, mpp, rng), 255, -1)
    sigma = rng.uniform(1.5, 6) / min(mpp, 1)
    return _mixed(image, cv2.GaussianBlur(image, (0, 0), sigma), mask, 8 / mpp)


def bubble(image: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
    """Trap air: a dark rim, around tissue that is greyer and a little out of focus."""
    oval, (inside, rim) = _oval(image, mpp, rng), np.zeros((2, *image.shape[:2]), "u1")
    cv2.ellipse(inside, oval, 255, -1)
    cv2.ellipse(rim, oval, 255, round(rng.uniform(8, 25) / mpp))
    veil = rng.uniform(0.1, 0.4)
    dry = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 2) / mpp) * (1 - veil) + 205 * veil
    return _mixed(_mixed(image, dry, inside, 2 / mpp), image * rng.uniform(0.1, 0.4), rim, 2 / mpp)


def coverslip_edge(image: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
    """Draw a straight, dark line from one side of the scan to the other."""
    angle, through = rng.uniform(0, np.pi), _tissue_point(image, rng)
    reach = 2 * max(image.shape) * np.array([np.cos(angle), np.sin(angle)])
    ends = np.array([through - reach, through + reach]).astype(int).tolist()
    mask = cv2.line(np.zeros(image.shape[:2], "u1"), *ends, 255, round(rng.uniform(20, 50) / mpp))
    return _mixed(image, image * rng.uniform(0.1, 0.3), mask, 3 / mpp)


def beside(image: np.ndarray, other: np.ndarray, gap_px: float) -> np.ndarray:
    """Mount another piece of tissue to the right, on the same glass."""
    glass, own = (np.median(each[:4, :4], axis=(0, 1)) for each in (image, other))
    size = max(len(image), len(other)), image.shape[1] + round(gap_px) + other.shape[1], 3
    both = np.full(size, glass, "u1")
    both[: len(image), : image.shape[1]] = image
    both[: len(other), -other.shape[1] :] = (other * (glass / own)).clip(0, 255)
    return both


def second_section(image: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
    """Add the block's next section: turned, slightly stretched, and a little paler or darker."""
    size, glass = image.shape[1::-1], np.median(image[:4, :4], axis=(0, 1))
    turn = rng.choice([0, 180]) + rng.uniform(-10, 10)
    warp = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), turn, rng.uniform(0.94, 1))
    warp[0, :2] *= rng.uniform(0.98, 1.02)
    other = cv2.warpAffine(image, warp, size, borderValue=glass.tolist())
    other = glass * (other / glass.astype("f4")) ** np.float32(rng.uniform(0.9, 1.1))
    return beside(image, other, rng.uniform(0.05, 0.4) * size[0])
