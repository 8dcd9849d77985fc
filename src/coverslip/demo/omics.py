"""Simulated tumours with omics. Risk falls with lymphocytes and rises with a gene programme."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from coverslip.demo.canvas import Canvas, Stain, blob
from coverslip.demo.pyramid import write_pyramid
from coverslip.demo.tissue import lymphocytes, nest
from coverslip.demo.writing import follow_up, write_labels
from coverslip.slides.shapes import shape_table

_SIZE_UM, _MPP = np.array([640.0, 512.0]), 1.0
_GENES, _IN_PROGRAMME = 120, 8
_HOSPITALS = {"North": Stain(), "South": Stain(1.1, 0.9, 240)}


def patient(folder: Path, name: str, number: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Write one slide and its cells as a detector would give them. Return a row of omics."""
    hospital, inflamed, programme = list(_HOSPITALS)[number % 2], rng.random(), rng.normal()
    canvas = Canvas(_SIZE_UM.tolist(), _MPP, int(rng.integers(2**32)))
    cells = dict[str, list[np.ndarray]]()
    canvas.stroma()
    places = rng.uniform(0.28, 0.72, (3, 2)) * _SIZE_UM
    cells["tumour"] = [nest(canvas, x, y, 70) for x, y in places]
    cells["lymphocyte"] = [canvas.within(x, y, 85, 11 / (inflamed + 0.01)) for x, y in places]
    lymphocytes(canvas, np.vstack(cells["lymphocyte"]))
    outline = _SIZE_UM / 2 + 0.46 * _SIZE_UM * blob(rng, 0.01)
    write_pyramid(
        folder / "slides" / f"{name}.tiff", canvas.develop([outline], _HOSPITALS[hospital]), _MPP
    )
    marked = {
        label: shapely.multipoints(np.vstack(points))
        for label, points in cells.items()
        if len(points[0])
    }
    write_labels(
        folder / "cells" / f"{name}.geojson", shape_table([*marked.values()], [*marked]), _MPP
    )
    mutated, age = rng.random() < 0.3, rng.normal(62, 9)
    expression = rng.normal(size=_GENES) + 1.2 * programme * (np.arange(_GENES) < _IN_PROGRAMME)
    log_hazard = 0.9 * programme - 3 * (inflamed - 0.5) + 0.6 * mutated + 0.02 * (age - 62)
    row = {
        "patient": name,
        "hospital": hospital,
        "age": round(age),
        **follow_up(rng, log_hazard, 40),
    }
    row |= {f"G{k + 1:03d}_rnaseq": round(value, 2) for k, value in enumerate(expression)}
    return [row | {"DRIVER_mut": int(mutated), "PASSENGER_mut": int(rng.random() < 0.3)}]
