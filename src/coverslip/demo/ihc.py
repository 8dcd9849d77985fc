"""Simulated PD-L1 slides: tumour with membrane staining, among stained immune cells as decoys."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from coverslip.demo.canvas import Canvas, Stain, blob
from coverslip.demo.pyramid import write_pyramid
from coverslip.demo.writing import write_labels
from coverslip.slides.shapes import shape_table

_SIZE_UM = np.array([768.0, 640.0])
_SP263_STAIN = Stain(1.25, 1.0, 239, (0.36, 0.74, 0.88))  # bluer, with a stronger and redder DAB
# Assay, pixel size and stain. Cells are marked at North alone, so SP263 is never trained on.
_HOSPITALS = {
    "North": ("22C3", 0.475, Stain()),
    "South": ("22C3", 0.5, Stain(0.9, 1.0, 247)),
    "West": ("SP263", 0.46, _SP263_STAIN),
}


def _lattice(rng: np.random.Generator, spacing: float) -> np.ndarray:
    rows, columns = np.indices((round(_SIZE_UM[1] / spacing / 0.87), round(_SIZE_UM[0] / spacing)))
    points = np.column_stack([(columns + rows % 2 / 2).ravel(), 0.87 * rows.ravel()]) * spacing
    return points + rng.uniform(-0.15, 0.15, points.shape) * spacing


def _distance(points: np.ndarray, foci: np.ndarray) -> np.ndarray:
    return KDTree(foci).query(points)[0]


def _place_cells(rng: np.random.Generator, tissue: Any) -> dict[str, np.ndarray]:
    """Place each kind of cell. Positive tumour cells cluster, and so do immune cells."""
    places = _lattice(rng, rng.uniform(14, 16.5))
    places = places[shapely.contains_xy(tissue.buffer(-8), *places.T)]
    nests = [
        rng.uniform(0.2, 0.8, 2) * _SIZE_UM + rng.uniform(70, 140) * blob(rng, 0.08)
        for _ in range(6)
    ]
    in_nest = shapely.contains_xy(shapely.union_all(shapely.polygons(nests)), *places.T)
    inflamed = _distance(places, rng.uniform(0.1, 0.9, (5, 2)) * _SIZE_UM) < rng.choice(
        [15, 60, 90]
    )
    immune = rng.random(len(places)) < inflamed * np.where(in_nest, 0.12, 0.4)
    tumour, rest = places[in_nest & ~immune], places[~in_nest & ~immune]
    low, high = [(0, 0), (0.002, 0.03), (0.03, 0.5), (0.5, 1)][
        rng.choice(4, p=[0.28, 0.12, 0.3, 0.3])
    ]
    order = np.argsort(_distance(tumour, rng.choice(tumour, 3)) + rng.normal(0, 25, len(tumour)))
    positive, negative = np.split(tumour[order], [round(rng.uniform(low, high) * len(tumour))])
    return {
        "TC-": negative,
        "TC+": positive,
        "IC+": places[immune],
        "": rest[rng.random(len(rest)) < 0.2],
    }


def _draw(canvas: Canvas, cells: dict[str, np.ndarray]) -> None:
    rng, strength = canvas.rng, canvas.rng.uniform(0.6, 1.3)
    canvas.stroma(eosin=0.1)
    canvas.ellipses(cells[""], (2.8, 2.7), (140, 5))
    tumour = np.vstack([cells["TC-"], cells["TC+"]])
    canvas.ellipses(tumour, (8, 7.5), (20, 3))
    faint = cells["TC-"][rng.random(len(cells["TC-"])) < 0.08]  # cytoplasm alone does not count
    canvas.ellipses(faint, (6.5, 6), (20, 3, 12))
    for group, arc in zip(
        np.array_split(rng.permutation(cells["TC+"]), 3), (360, 360, 210), strict=True
    ):
        canvas.ellipses(group, (6.8, 6.4), (12, 3, 105 * strength), rim_um=1.2, arc=arc)
    canvas.ellipses(tumour, (4.6, 3.8), (80, 5))
    immune = cells["IC+"]
    canvas.ellipses(immune, (5.8, 5.2), (14, 3, 35 * strength))
    granules = np.repeat(immune, 8, axis=0) + rng.uniform(-4, 4, (8 * len(immune), 2))
    canvas.ellipses(granules, (0.9, 0.8), (12, 3, 115 * strength))
    rimmed = immune[rng.random(len(immune)) < 0.35]  # macrophages that pass for tumour
    canvas.ellipses(rimmed, (6, 5.6), (12, 3, 90 * strength), rim_um=1.2, arc=270)
    canvas.ellipses(immune, (3.3, 2.6), (100, 5))


def patient(folder: Path, name: str, number: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Write one slide, and return the patient's row with the true TPS and CPS."""
    hospital = list(_HOSPITALS)[number % 3]
    assay, mpp, stain = _HOSPITALS[hospital]
    outline = _SIZE_UM / 2 + 0.45 * _SIZE_UM * blob(rng, 0.015)
    cells = _place_cells(rng, shapely.Polygon(outline))
    canvas = Canvas(_SIZE_UM.tolist(), mpp, int(rng.integers(2**32)))
    _draw(canvas, cells)
    stain = replace(stain, haematoxylin=stain.haematoxylin * rng.uniform(0.9, 1.1))
    write_pyramid(folder / "slides" / f"{name}.tiff", canvas.develop([outline], stain), mpp)
    marked = {label: points for label, points in cells.items() if label and len(points)}
    if hospital == "North":
        region = shapely.box(64, 64, 704, 576)
        shapes = [region, *(shapely.multipoints(points) & region for points in marked.values())]
        write_labels(
            folder / "labels" / f"{name}.geojson", shape_table(shapes, ["Region", *marked]), mpp
        )
    tumour = np.vstack([cells["TC-"], cells["TC+"]])
    associated = (_distance(cells["IC+"], tumour) < 64).sum()
    row = {
        "patient": name,
        "hospital": hospital,
        "assay": assay,
        "histology": rng.choice(["adenocarcinoma", "squamous"], p=[0.65, 0.35]),
        "sampling": rng.choice(["resection", "needle biopsy"]),
        "tps": round(100 * len(cells["TC+"]) / len(tumour), 3),
        "cps": round(min(100, 100 * (len(cells["TC+"]) + associated) / len(tumour)), 3),
    }
    return [row]
