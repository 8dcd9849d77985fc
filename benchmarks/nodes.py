"""`nodal-burden`: real tiles, real survival, and simulated slides for all the rest."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import openslide
import pandas as pd
import shapely
import tifffile
import torch
import yaml
from common import (
    demo_study,
    peak_gb,
    project,
    repro,
    run,
    run_parts,
    seconds,
    shown,
    simulate,
    verdict,
)
from lifelines import CoxPHFitter

import coverslip
from coverslip.demo import nodes as simulator
from coverslip.demo.pyramid import jpeg_tiles
from coverslip.features.store import start_job
from coverslip.inference.scorer import Scorer
from coverslip.slides.discovery import find_slides
from coverslip.slides.shapes import trace
from coverslip.tasks.survival.marker_analysis import Marker, hazard_ratios

FRESH_SEED = 101


def pcam(data: Path) -> None:
    folders = {"tiles": str(data / "pcam/train"), "test_tiles": str(data / "pcam/valid")}
    study = {
        "method": "tile-label",
        "cohort": folders | {"mpp": 0.97, "group_by": "file"},
        "outcome": {"classes": [0, 1]},
        "split": {"folds": 0},
        "model": {"backbone": "resnet50.tv_in1k", "stride": 16, "learning_rate": 3e-4, "views": 8},
    }
    with project() as root:
        found = repro(root, "pcam", study, "evaluate")
    print(shown(found["primary"]), f"{found['seconds']:.0f} s")
    verdict("AUC", found["primary"]["value"], 0.95)


def stomach(data: Path) -> None:
    biotab = data / "tcga/clinical/nationwidechildrens.org_clinical_patient_stad.txt"
    workbook, key = data / "tcga/clinical/TCGA-CDR-SupplementalTableS1.xlsx", "bcr_patient_barcode"
    file = {
        "cohort": {"table": str(biotab), "patient": key, "join": [{"table": str(workbook)}]},
        "outcome": {
            "time": "OS.time",
            "unit": "days",
            "event": {"column": "OS", "happened": [1], "censored": [0]},
        },
        "marker": {"column": "lymph_nodes_examined_he_count", "over": "lymph_nodes_examined"},
        "stage": {
            "column": "ajcc_nodes_pathologic_pn",
            "classes": ["N0", "N1", "N2", "N3"],
            "merge": {"N3": ["N3a", "N3b"]},
            "exclude": ["NX"],
        },
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stomach.yaml").write_text(yaml.safe_dump(file))
        print(run("coverslip", "prognosis", "stomach.yaml", "--out", "out", cwd=Path(folder)))
        ours = pd.read_csv(Path(folder, "out/tables/hazard-ratios.csv"))["ratio"][:2]
    table = pd.read_csv(biotab, sep="\t")[2:].merge(pd.read_excel(workbook), on=key)
    hit, examined = (
        pd.to_numeric(table[name], errors="coerce") for name in file["marker"].values()
    )
    table = table.assign(
        ratio=hit / examined, n=table["ajcc_nodes_pathologic_pn"].str[:2], t=table["OS.time"]
    )
    table = table[
        table["n"].isin(file["stage"]["classes"]) & table["ratio"].notna() & (table["t"] > 0)
    ]
    table = table.assign(high=table["ratio"] > table["ratio"].median())[["t", "OS", "high", "n"]]
    theirs = [
        CoxPHFitter().fit(table, "t", "OS", formula=f).hazard_ratios_.iloc[0]
        for f in ("high", "high + n")
    ]
    print(f"Directly with lifelines, {len(table)} patients: {theirs}")
    verdict("Largest difference in a hazard ratio", np.abs(ours - theirs).max(), 1e-4, at_most=True)


def coverage(data: Path) -> None:
    """Tables from the simulator's survival model, adjusted for the number of positive nodes."""
    covered = 0
    for seed in range(FRESH_SEED, FRESH_SEED + 100):
        rng = np.random.default_rng(seed)
        positive = rng.integers(1, 12, 250)
        ratio = pd.Series(rng.beta(1 + positive / 6, 6))
        table = pd.DataFrame(
            [simulator.survival_of(rng, *pair) for pair in zip(positive, ratio, strict=True)]
        )
        table = table.assign(time_days=table["months"] * 30.4, **{"clinical:positive": positive})
        found = hazard_ratios(table, Marker("", ratio, ratio > simulator.CUTOFF, ""), None).iloc[1]
        covered += found["low"] <= simulator.HAZARD_RATIO <= found["high"]
    verdict("Intervals that cover the planted ratio, of 100", covered, 90)


def fresh_slides(root: Path) -> None:
    simulate(root / "fresh", "nodes", 80, FRESH_SEED)
    cohort = {
        "table": "fresh/clinical.csv",
        "patient": "patient",
        "slide": "slide",
        "slides": "fresh/slides",
    }
    (root / "fresh.yaml").write_text(
        yaml.safe_dump({"cohort": cohort, "annotations": {"folder": "fresh/labels"}})
    )
    run(
        "coverslip", "evaluate", "nodes", "fresh.yaml", "--out", "checked", "--version", 1, cwd=root
    )
    found = json.loads((root / "checked/metrics.json").read_text())["metrics"]
    print({name: shown(value) for name, value in found.items()})
    print(
        pd.read_csv(root / "checked/predictions.csv")
        .filter(regex="outlines:|unfam")
        .sum()
        .to_dict()
    )
    for name, target in {
        "node_dice": 0.98,
        "node_sensitivity": 0.985,
        "node_specificity": 0.96,
    }.items():
        verdict(name, found[name]["value"], target)
    verdict("Error in T/MLN", found["t_mln_error"]["value"], 0.03, at_most=True)


@torch.inference_mode()
def sliding(
    network: torch.nn.Module, path: Path, nodes: np.ndarray, side: int, stride: int, step: int
) -> np.ndarray:
    """A window around every `step` pixels in the nodes, in batches of 32, read from memory."""
    slide = openslide.OpenSlide(path)
    image = np.pad(
        np.array(slide.read_region((0, 0), 0, slide.dimensions).convert("RGB")),
        [(side, side)] * 2 + [(0, 0)],
        constant_values=255,
    )
    grid = np.indices([length // step for length in slide.dimensions[::-1]])
    inside = shapely.contains_xy(shapely.union_all(nodes), *(grid[::-1] * step + stride / 2))
    corners, middle, logits = grid[:, inside].T * step + side // 2, side // 2 // stride, []
    for at in range(0, len(corners), 32):
        batch = np.stack([image[y : y + side, x : x + side] for y, x in corners[at : at + 32]])
        logits.append(network(torch.from_numpy(batch))[:, 0, middle, middle])
    found = np.zeros(inside.shape, bool)
    found[inside] = (torch.cat(logits) > 0).numpy()
    return trace(found, (0, 0), step)


def speed(root: Path) -> None:
    model, table = coverslip.load_model("nodes", 1, root), pd.read_csv(root / "fresh/clinical.csv")
    finder = model.predictor().finder
    scorer = Scorer(model, root / "store")
    times = np.zeros(3)
    alike = np.zeros(3, int)
    for name in table["slide"][table["positive_nodes"] > 0][:4]:
        (file,) = find_slides(root / f"fresh/slides/{name}.tiff")
        slide = scorer.input(scorer.prepare(start_job(file)))
        detections, eager = finder.find(slide), []
        outlines, stride = detections.nodes["shape"].to_numpy(), finder.tumour.stride
        start = time.perf_counter()
        finder.tumour_in(slide, outlines)
        times[0] += time.perf_counter() - start
        for k, step in enumerate((stride, 40), start=1):  # 40 pixels are the paper's 80 µm
            start = time.perf_counter()
            eager.append(sliding(finder.tumour.network, file.path, outlines, 64, stride, step))
            times[k] += time.perf_counter() - start
        ours = np.array(list(detections.deposits(0.5, 0.04)))
        theirs = eager[0][shapely.area(eager[0]) > 4 * stride**2]
        touching = shapely.intersects(ours[:, None], theirs)
        alike += [
            touching.any(axis=1).sum(),
            (~touching.any(axis=1)).sum(),
            (~touching.any(axis=0)).sum(),
        ]
    print("Deposits found by both, by Coverslip alone, and by the window alone:", alike)
    print(
        f"Seconds: {times.round(1)}; against a window every 80 µm, {times[2] / times[0]:.1f} times"
    )
    verdict("Times as fast as the sliding window", times[1] / times[0], 5)


def memory(root: Path) -> None:
    """A slide of 100,000 pixels a side at 0.25 µm, paved with 35 copies of a fresh one."""
    slide = openslide.OpenSlide(root / f"fresh/slides/SIM-{FRESH_SEED}-0002-A.tiff")
    piece = np.array(slide.read_region((0, 0), 0, (2304, 1792)).convert("RGB"))
    piece[piece.sum(axis=2) == 0] = 245
    with tifffile.TiffWriter(root / "giant.tiff", bigtiff=True) as tiff:
        for downsample in (1, 8):
            zoom = 8 // downsample
            made = list(jpeg_tiles(piece.repeat(zoom, 0).repeat(zoom, 1)))
            count = -(-100_000 // downsample // 256)
            tiff.write(
                (
                    made[row % (7 * zoom) * 9 * zoom + column % (9 * zoom)]
                    for row, column in np.ndindex(count, count)
                ),
                shape=(100_000 // downsample,) * 2 + (3,),
                dtype="u1",
                tile=(256, 256),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                subfiletype=int(downsample > 1),
                resolution=(40_000 / downsample,) * 2,
                resolutionunit="centimeter",
            )
    command = ("coverslip", "predict", "nodes", "giant.tiff", "--out", "giant", "--version", 1)
    took = seconds(lambda: verdict("Peak GB", peak_gb(*command, cwd=root), 2, at_most=True))
    print(f"{took:.0f} s", (root / "giant/predictions.csv").read_text())
    (root / "giant.tiff").unlink()


def simulated(data: Path) -> None:
    with project() as root:
        demo_study(root, "nodes", 240)
        for part in (fresh_slides, speed, memory):
            part(root)


if __name__ == "__main__":
    run_parts(__doc__, pcam, stomach, coverage, simulated)
