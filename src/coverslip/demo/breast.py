"""Simulated breast tumours.

Cells in single files go with ER, and large crowded nuclei against it.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from coverslip.demo.canvas import Canvas, Stain, blob
from coverslip.demo.pyramid import write_pyramid
from coverslip.demo.tissue import gland, nest
from coverslip.demo.writing import write_labels
from coverslip.slides.shapes import shape_table

_SIZE_UM, _MPP, _RADIUS_UM = np.array([384.0, 320.0]), 0.5, 42
_HOSPITALS = {"North": Stain(), "South": Stain(1.25, 0.75, 240), "West": Stain(0.8, 1.2, 248)}


def _draw_single_files(canvas: Canvas, x: float, y: float, radius: float) -> None:
    steps = np.array(
        [along + 1j * across for along in range(-45, 46, 7) for across in range(-32, 33, 16)]
    )
    places = steps[np.abs(steps) < radius - 4] * np.exp(1j * canvas.rng.uniform(0, np.pi))
    centres = np.column_stack([x + places.real, y + places.imag])
    canvas.ellipses(centres, (4.4, 4.2), (22, 22))
    canvas.ellipses(centres, (2.7, 2.5), (125, 20))


def patient(folder: Path, name: str, number: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Write a slide with five outlined foci. Most, not all, match the patient's ER status."""
    hospital, positive = list(_HOSPITALS)[number % 3], rng.random() < 0.65
    canvas = Canvas(_SIZE_UM.tolist(), _MPP, int(rng.integers(2**32)))
    canvas.stroma()
    places = (
        np.array([(1, 1), (3, 1), (2, 2), (1, 3), (3, 3)]) / 4 * 0.85 + 0.075
    ) * _SIZE_UM + rng.uniform(-8, 8, (5, 2))
    probabilities = [0.62, 0.08, 0.3] if positive else [0.08, 0.62, 0.3]
    kinds = rng.choice(["single files", "high grade", "gland"], len(places), p=probabilities)
    for kind, (x, y) in zip(kinds, places, strict=True):
        {"single files": _draw_single_files, "high grade": nest, "gland": gland}[kind](
            canvas, x, y, _RADIUS_UM if kind == "single files" else _RADIUS_UM - 8
        )
    stain = replace(_HOSPITALS[hospital], eosin=_HOSPITALS[hospital].eosin * rng.uniform(0.9, 1.1))
    write_pyramid(
        folder / "slides" / f"{name}.tiff",
        canvas.develop([_SIZE_UM / 2 + 0.48 * _SIZE_UM * blob(rng, 0.005)], stain),
        _MPP,
    )
    write_labels(
        folder / "labels" / f"{name}.geojson",
        shape_table(shapely.buffer(shapely.points(places), _RADIUS_UM), kinds.tolist()),
        _MPP,
    )
    return [{"patient": name, "hospital": hospital, "er": "Positive" if positive else "Negative"}]
