"""Simulated prostates: a patchwork of patterns, of which one is adverse and one favourable."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from coverslip.demo.canvas import Canvas, Stain
from coverslip.demo.pyramid import write_pyramid
from coverslip.demo.tissue import gland, lymphocytes
from coverslip.demo.writing import follow_up, write_labels
from coverslip.slides.shapes import shape_table

_SIZE_UM, _MPP = np.array([1280.0, 1024.0]), 1.0
_HOSPITALS = {"North": Stain(), "South": Stain(1.3, 0.7, 239), "West": Stain(0.8, 1.25, 248)}


def _cribriform(canvas: Canvas) -> None:
    canvas.amounts[:] = (36, 44, 0)
    canvas.ellipses(canvas.anywhere(7000), (4.2, 3.6), (115, 22))
    canvas.ellipses(canvas.anywhere(600), (9, 8), (1, 3))


def _glands(canvas: Canvas, per_mm2: int, radius: float) -> None:
    canvas.stroma()
    for x, y in canvas.anywhere(per_mm2):
        gland(canvas, x, y, radius)


def _inflamed(canvas: Canvas) -> None:
    canvas.stroma()
    lymphocytes(canvas, canvas.anywhere(5000))


_PATTERNS: dict[str, Callable[[Canvas], None]] = {
    "adverse": _cribriform,
    "favourable": lambda canvas: _glands(canvas, 520, 17),
    "benign glands": lambda canvas: _glands(canvas, 70, 52),
    "stroma": Canvas.stroma,
    "inflamed": _inflamed,
}


def patient(folder: Path, name: str, number: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Write a slide, with its patterns in `truth/`. Return the planted ones' area fractions."""
    hospital = list(_HOSPITALS)[number % 3]
    canvas = Canvas(_SIZE_UM.tolist(), _MPP, int(rng.integers(2**32)))
    tissue = shapely.box(20, 20, *_SIZE_UM - 20)
    fields = (
        shapely.get_parts(
            shapely.voronoi_polygons(
                shapely.multipoints(rng.random((12, 2)) * _SIZE_UM), extend_to=tissue
            )
        )
        & tissue
    )
    kinds = rng.choice(list(_PATTERNS), len(fields), p=rng.dirichlet([1, 1, 1, 1, 0.6]))
    for kind in np.unique(kinds):
        canvas.pave(fields[kinds == kind], _PATTERNS[kind])
    stain = replace(_HOSPITALS[hospital], eosin=_HOSPITALS[hospital].eosin * rng.uniform(0.9, 1.1))
    write_pyramid(
        folder / "slides" / f"{name}.tiff",
        canvas.develop([shapely.get_coordinates(tissue)], stain),
        _MPP,
        (1, 2),
    )
    write_labels(folder / "truth" / f"{name}.geojson", shape_table(fields, kinds.tolist()), _MPP)
    adverse, favourable = (
        shapely.area(fields[kinds == kind]).sum() / tissue.area
        for kind in ("adverse", "favourable")
    )
    row = {
        "patient": name,
        "hospital": hospital,
        "gleason": int(np.clip(round(6.5 + 2.5 * adverse + rng.normal(0, 0.7)), 6, 10)),
        "true_adverse": round(adverse, 3),
        "true_favourable": round(favourable, 3),
    }
    return [row | follow_up(rng, 5 * (adverse - favourable), 60)]
