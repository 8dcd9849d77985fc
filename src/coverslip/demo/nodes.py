"""Simulated lymph nodes in fat and muscle, some touching, with deposits from 0.1 mm up."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
import shapely.affinity
from scipy.spatial.distance import pdist

from coverslip.demo.canvas import Canvas, Stain, blob, rings
from coverslip.demo.pyramid import write_pyramid
from coverslip.demo.tissue import lymphocytes, nest
from coverslip.demo.writing import follow_up, write_labels
from coverslip.slides.shapes import polygons, shape_table

_SIZE_UM, _MPP = np.array([4600.0, 3400.0]), 2.0
_HOSPITALS = {"North": Stain(), "South": Stain(1.15, 0.9, 240), "West": Stain(0.9, 1.1, 247)}
HAZARD_RATIO, CUTOFF = 2.0, 0.2  # of a T/MLN above the cut-off


def survival_of(rng: np.random.Generator, positive: int, t_mln: float) -> dict[str, Any]:
    """Simulate follow-up that depends on the number of positive nodes and on T/MLN."""
    return follow_up(rng, 0.12 * positive + np.log(HAZARD_RATIO) * (t_mln > CUTOFF), 80)


def _lymphoid(canvas: Canvas) -> None:
    canvas.amounts[:] = (40, 28, 0)
    lymphocytes(canvas, canvas.anywhere(16_000))


def _follicle(canvas: Canvas) -> None:
    """Draw a follicle, which is paler and has larger nuclei, as a decoy for tumour."""
    canvas.amounts[:] = (28, 26, 0)
    canvas.ellipses(canvas.anywhere(8000), (4, 3.6), (105, 22))


def _tumour(canvas: Canvas) -> None:
    canvas.stroma()
    half = canvas.size_um[0] / 2
    nest(canvas, half, half, 1.44 * half)


def _fat(canvas: Canvas) -> None:
    canvas.amounts[:] = (12, 40, 0)
    canvas.ellipses(canvas.anywhere(650), (30, 27), (12, 42), rim_um=4)
    canvas.ellipses(canvas.anywhere(650), (26, 24), (1, 3))


def _muscle(canvas: Canvas) -> None:
    canvas.stroma(eosin=1.9)


def _shape(rng: np.random.Generator, centre: np.ndarray, axes: Any, ripple: float = 0.02) -> Any:
    return shapely.affinity.rotate(
        shapely.Polygon(centre + axes * blob(rng, ripple)), rng.uniform(0, 180)
    )


def _nodes(rng: np.random.Generator) -> list[Any]:
    """Place nodes. Every other one touches the one before, with only capsules between them."""
    nodes, frame = list[Any](), shapely.box(150, 150, *_SIZE_UM - 150)
    for _ in range(200):
        radius = 1150 if not nodes and rng.random() < 0.3 else rng.uniform(330, 620)
        centre, touches = rng.random(2) * _SIZE_UM, len(nodes) % 2
        if touches:
            edge = np.array(nodes[-1].exterior.interpolate(rng.random(), normalized=True).coords[0])
            outwards = edge - nodes[-1].centroid.coords[0]
            centre = edge + 0.65 * radius * outwards / np.linalg.norm(outwards)
        node = _shape(rng, centre, (radius, min(radius * rng.uniform(0.75, 0.95), 650)))
        apart = nodes[: len(nodes) - touches]
        if frame.contains(node) and all(node.distance(other) > 120 for other in apart):
            nodes.append(
                max(polygons(node - nodes[-1].buffer(2)), key=shapely.area) if touches else node
            )
        if len(nodes) == 6:
            break
    return nodes


def _deposit(rng: np.random.Generator, node: Any, severity: float) -> Any:
    inner = node.buffer(-20)
    if rng.random() < severity:
        centre = inner.centroid.coords[0] + rng.normal(0, 0.2, 2) * node.area**0.5
        return (
            _shape(rng, centre, rng.uniform(0.4, 1.3) * node.area**0.5 * np.array([0.7, 0.6]), 0.05)
            & inner
        )
    radius = np.exp(rng.uniform(np.log(50), np.log(220)))
    centre = node.buffer(-radius - 25).convex_hull.boundary
    centre = (
        inner.centroid
        if centre is None or centre.is_empty
        else centre.interpolate(rng.random(), normalized=True)
    )
    return _shape(rng, np.array(centre.coords[0]), (radius, 0.85 * radius), 0.03) & inner


def _draw(
    rng: np.random.Generator, nodes: list[Any], deposits: list[Any], stain: Stain
) -> np.ndarray:
    canvas = Canvas(_SIZE_UM.tolist(), _MPP, int(rng.integers(2**32)))
    muscle = _shape(rng, rng.uniform(0.2, 0.8, 2) * _SIZE_UM, (700, 300))
    tissue = shapely.union_all([muscle, *shapely.buffer(nodes, rng.uniform(80, 300, len(nodes)))])
    follicles = [
        _shape(
            rng,
            np.array(node.exterior.interpolate(rng.random(), normalized=True).coords[0]) * 0.6
            + 0.4 * np.array(node.centroid.coords[0]),
            rng.uniform(50, 110),
        )
        & node.buffer(-20)
        for node in nodes * 2
    ]
    layers: list[Any] = [
        (tissue, _fat),
        (muscle, _muscle),
        (nodes, Canvas.stroma),
        (shapely.buffer(nodes, -18), _lymphoid),
    ]
    for area, draw in [*layers, (follicles, _follicle), (deposits, _tumour)]:
        canvas.pave(np.array(area, object), draw)
    return canvas.develop(rings(tissue), stain)


def patient(folder: Path, name: str, number: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Write one or two slides with outlines. The original reading misses some small deposits."""
    hospital = list(_HOSPITALS)[number % 3]
    spread = rng.choice([0, 0.25, 0.55, 0.85])
    severity = rng.random()
    slides, measured = [f"{name}-{block}" for block in "AB"[: 1 + (rng.random() < 0.3)]], []
    for slide in slides:
        nodes = _nodes(rng)
        involved = [
            (node, _deposit(rng, node, severity)) for node in nodes if rng.random() < spread
        ]
        deposits = [max(polygons(deposit), key=shapely.area) for _, deposit in involved]
        write_pyramid(
            folder / "slides" / f"{slide}.tiff",
            _draw(rng, nodes, deposits, _HOSPITALS[hospital]),
            _MPP,
        )
        labels = ["node"] * len(nodes) + ["tumour"] * len(deposits)
        write_labels(
            folder / "labels" / f"{slide}.geojson", shape_table(nodes + deposits, labels), _MPP
        )
        measured += [
            (pdist(d.exterior.coords).max(), d.area / node.area)
            for (node, _), d in zip(involved, deposits, strict=True)
        ]
    positive = [(size, ratio) for size, ratio in measured if size > 200]
    row = {
        "hospital": hospital,
        "age": round(rng.normal(64, 9)),
        "positive_nodes": len(positive),
        "original_reading": sum(size > 450 or rng.random() < 0.5 for size, _ in positive),
        **survival_of(rng, len(positive), float(np.mean([r for _, r in positive] or [0]))),
    }
    return [{"patient": name, "slide": slide, **row} for slide in slides]
