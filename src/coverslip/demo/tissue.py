"""Simulated H&E: a fragment with glands, lymphocytes and maybe tumour."""

from dataclasses import dataclass

import numpy as np

from coverslip.demo.canvas import Canvas, Stain, blob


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
    """Lay out a fragment with tumour `nests`, and glands and lymphoid aggregates as decoys."""
    size = rng.uniform([760, 640], [900, 760])
    outline = size / 2 + 0.39 * size * blob(rng)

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


def gland(canvas: Canvas, x: float, y: float, radius: float) -> None:
    """Draw a ring of cells around a lumen."""
    centre, turns = np.array([[x, y]]), np.linspace(0, 2 * np.pi, round(radius * 0.7))
    canvas.ellipses(centre, (radius, radius), (24, 42))
    canvas.ellipses(centre, (radius * 0.45,) * 2, (1, 3))
    ring = centre + 0.8 * radius * np.column_stack([np.cos(turns), np.sin(turns)])
    canvas.ellipses(ring, (3.4, 2.8), (115, 18))


def lymphocytes(canvas: Canvas, centres: np.ndarray) -> None:
    """Draw small dark nuclei."""
    canvas.ellipses(centres, (2.8, 2.7), (160, 22))


def nest(canvas: Canvas, x: float, y: float, radius: float) -> np.ndarray:
    """Draw a sheet of large cells, and return the positions of their nuclei."""
    canvas.ellipses(canvas.within(x, y, radius, 12), (10, 9), (34, 48))
    nuclei = canvas.within(x, y, radius, 13)
    canvas.ellipses(nuclei, (6.2, 4.8), (110, 26))
    return nuclei


def render(scene: Scene, mpp: float, stain: Stain | None = None) -> np.ndarray:
    """Render a scene as RGB pixels."""
    canvas = Canvas(scene.size_um, mpp, scene.seed)
    canvas.stroma()
    for place in scene.glands:
        gland(canvas, *place)
    for x, y, radius in scene.lymphoid:
        lymphocytes(canvas, canvas.within(x, y, radius, 7))
    for place in scene.tumour:
        nest(canvas, *place)
    return canvas.develop([scene.outline], stain or Stain())
