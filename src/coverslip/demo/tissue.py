"""Drawing simulated H&E. Shapes are laid out in microns, so one scene renders at any pixel size."""

from dataclasses import dataclass

import cv2
import numpy as np

_HAEMATOXYLIN, _EOSIN = np.array([0.65, 0.70, 0.29]), np.array([0.07, 0.99, 0.11])
_SUBPIXEL = 4  # bits of a pixel in OpenCV's drawing coordinates


@dataclass(frozen=True)
class Stain:
    """How strongly one laboratory stains, and how bright its scanner's glass is."""

    haematoxylin: float = 1.0
    eosin: float = 1.0
    glass: int = 244


@dataclass(frozen=True)
class Scene:
    """A tissue outline (n, 2), and round structures as rows of x, y and radius, in microns."""

    size_um: tuple[float, float]
    outline: np.ndarray
    glands: np.ndarray
    lymphoid: np.ndarray
    tumour: np.ndarray
    seed: int


def lay_out(rng: np.random.Generator, nests: int) -> Scene:
    """A fragment with glands and lymphoid aggregates, which are decoys, and `nests` of tumour."""
    size = rng.uniform([760, 640], [900, 760])
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    ripples = [rng.uniform(0, 0.035) * np.sin(k * angles + rng.uniform(0, 7)) for k in range(2, 6)]
    waves = np.sum(ripples, axis=0)
    outline = size / 2 + (0.39 + waves[:, None] * 0.7) * size * np.column_stack(
        [np.cos(angles), np.sin(angles)]
    )

    def scatter(count: int, smallest: float, largest: float, reach: float) -> np.ndarray:
        edge = outline[rng.integers(len(outline), size=count)] - size / 2
        centres = size / 2 + edge * reach * np.sqrt(rng.random((count, 1)))
        return np.column_stack([centres, rng.uniform(smallest, largest, count)])

    return Scene(
        (size[0], size[1]),
        outline,
        glands=scatter(int(rng.integers(8, 22)), 18, 40, 0.85),
        lymphoid=scatter(int(rng.integers(0, 4)), 30, 65, 0.7),
        tumour=scatter(nests, 40, 80, 0.65),
        seed=int(rng.integers(2**32)),
    )


class _Canvas:
    """Amounts of haematoxylin and eosin, at 100 for one unit of optical density."""

    def __init__(self, scene: Scene, mpp: float) -> None:
        self.mpp, self.rng = mpp, np.random.default_rng(scene.seed)
        self.size = [round(side / mpp) for side in scene.size_um]
        self.amounts = np.zeros((*self.size[::-1], 3), np.uint8)

    def fixed(self, microns: np.ndarray) -> list[list[int]]:
        return np.rint(microns / self.mpp * 2**_SUBPIXEL).astype(int).tolist()

    def ellipses(self, centres: np.ndarray, axes: np.ndarray, stain: tuple[float, float]) -> None:
        count = len(centres)
        sizes = self.fixed(axes * self.rng.uniform(0.85, 1.15, (count, 2)))
        looks = zip(self.rng.uniform(0, 180, count), self.rng.uniform(0.8, 1.2, count), strict=True)
        for centre, size, (angle, depth) in zip(self.fixed(centres), sizes, looks, strict=True):
            colour = (stain[0] * depth, stain[1] * depth, 0)
            cv2.ellipse(
                self.amounts, centre, size, angle, 0, 360, colour, -1, cv2.LINE_8, _SUBPIXEL
            )

    def within(self, x: float, y: float, radius: float, spacing_um: float) -> np.ndarray:
        count = round(np.pi * (radius / spacing_um) ** 2)
        points = (
            radius * np.sqrt(self.rng.random(count)) * np.exp(2j * np.pi * self.rng.random(count))
        )
        return np.column_stack([x + points.real, y + points.imag])


def render(scene: Scene, mpp: float, stain: Stain | None = None) -> np.ndarray:
    """The scene in RGB."""
    canvas, stain = _Canvas(scene, mpp), stain or Stain()
    rng, (width, height) = canvas.rng, scene.size_um
    canvas.amounts[:] = (10, 32, 0)
    for count, axes, amounts in (
        (2500, (22, 2), (12, 52)),
        (900, (14, 1.5), (4, 12)),
        (500, (5, 1.6), (105, 20)),
    ):
        canvas.ellipses(rng.random((count, 2)) * (width, height), np.array(axes), amounts)
    for x, y, radius in scene.glands:
        centre, turns = np.array([[x, y]]), np.linspace(0, 2 * np.pi, round(radius * 0.7))
        canvas.ellipses(centre, np.full(2, radius), (24, 42))
        canvas.ellipses(centre, np.full(2, radius * 0.45), (1, 3))
        ring = centre + 0.8 * radius * np.column_stack([np.cos(turns), np.sin(turns)])
        canvas.ellipses(ring, np.array([3.4, 2.8]), (115, 18))
    for x, y, radius in scene.lymphoid:
        canvas.ellipses(canvas.within(x, y, radius, 7), np.array([2.8, 2.7]), (160, 22))
    for x, y, radius in scene.tumour:
        canvas.ellipses(canvas.within(x, y, radius, 12), np.array([10, 9]), (34, 48))
        canvas.ellipses(canvas.within(x, y, radius, 13), np.array([6.2, 4.8]), (110, 26))
    tissue = np.zeros(canvas.amounts.shape[:2], np.uint8)
    cv2.fillPoly(tissue, [np.array(canvas.fixed(scene.outline))], 1, cv2.LINE_8, _SUBPIXEL)
    grain = rng.integers(80, 121, (round(height / 1.5), round(width / 1.5)), np.uint8)
    grain = cv2.resize(grain, canvas.size) * tissue
    amounts = cv2.multiply(canvas.amounts, cv2.merge([grain] * 3), scale=0.01)
    mixing = np.column_stack(
        [_HAEMATOXYLIN * stain.haematoxylin, _EOSIN * stain.eosin, np.zeros(3)]
    )
    density = cv2.transform(cv2.GaussianBlur(amounts, (0, 0), 0.6 / mpp), mixing)
    return cv2.LUT(density, (stain.glass * np.exp(-np.arange(256) / 70)).astype(np.uint8))
