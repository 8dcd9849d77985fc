"""A small study of each method, on data that even a tiny random network can learn."""

import cv2
import numpy as np
import pandas as pd
import shapely
from PIL import Image

from coverslip.demo.pyramid import write_pyramid
from coverslip.demo.writing import write_labels
from coverslip.slides.shapes import shape_table
from support import projects
from support.slides import PINK, glass, scene, write_scene

SURVIVAL = {
    "time": "days",
    "unit": "days",
    "event": {"column": "dead", "happened": [1], "censored": [0]},
}
TABLE = {"table": "data/table.csv", "patient": "patient", "slides": "data/slides"}
SPLIT = {"folds": 0, "test_fraction": 0.45}
POLICY = "{min_patients: 5, min_events: 3, max_calibration_error: 0.5}"
CELL_COLOURS = {"TC-": (60, 60, 170), "TC+": (120, 60, 10), "IC+": (200, 170, 20)}
PURPLE, DARK = (120, 70, 160), (170, 20, 30)


def name(number):
    return f"PAT{number:05d}"


def write_table(root, rows):
    rows = pd.DataFrame(rows)  # a generator may be making the folder
    rows.to_csv(root / "data/table.csv", index=False)


def noisy(image, seed):
    noise = np.random.default_rng(seed).integers(-6, 7, image.shape)
    return (image + noise).clip(0, 255).astype("u1")


def slide_label(root, weights):
    rows = [(f"PAT{n:05d}", "AB"[n // 2 % 2], ["neg", "pos"][n % 2]) for n in range(64)]
    for number, (patient, _, _) in enumerate(rows):
        write_scene(root / "data/slides" / f"{patient}.tiff", number, 5 * (number % 2), mpp=2.0)
    pd.DataFrame(rows, columns=["patient", "site", "status"]).to_csv(
        root / "data/table.csv", index=False
    )
    return projects.write_study(
        root,
        cohort={"features": None, "slides": "data/slides"},
        tiling={"mpp": 2, "tile_px": 64},
        encoder={"name": str(weights), "input_px": 64},
        model={"batch_size": 8},
    )


def tile_label(root, weights):
    rng, stroma = np.random.default_rng(0), scene(nests=0, mpp=2.0)
    for number in range(160):
        x, y = rng.integers(110, 200, 2)
        tile = stroma[y : y + 32, x : x + 32] // (1 + number % 2)
        path = (
            root / "data/tiles" / ["neg", "pos"][number % 2] / f"PAT{number // 4:05d}_{number}.png"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(tile).save(path)
    study = {
        "method": "tile-label",
        "cohort": {"tiles": "data/tiles", "mpp": 2, "patient_from_slide": r"^(PAT\d+)"},
        "outcome": {"classes": ["neg", "pos"]},
        "split": {"folds": 2, "test_fraction": 0.4},
        "model": {"backbone": str(weights), "epochs": 8, "batch_size": 8, "learning_rate": 0.01},
    }
    return projects.write_study(root, study)


def dots(seed, positive=0.5, size=(128, 192)):
    """Cells at 1 µm. The right third has no tumour, and the top left holds immune cells."""
    rng, image, rows = np.random.default_rng(seed), np.full((*size, 3), (215, 205, 230), "u1"), []
    for y, x in np.ndindex(size[0] // 16, size[1] // 24):
        x, y = 16 * np.array([x, y]) + rng.integers(6, 11, 2)
        immune = x < 64 and y < 64 and rng.random() < 0.4
        rows.append(
            (x + 0.5, y + 0.5, "IC+" if immune else "TC+" if rng.random() < positive else "TC-")
        )
        cv2.circle(image, (int(x), int(y)), 4, CELL_COLOURS[rows[-1][2]], -1)
    return noisy(image, seed), pd.DataFrame(rows, columns=["x", "y", "class"])


def write_dots(root, count):
    (root / "data/labels").mkdir(parents=True)
    for number in range(count):
        image, cells = dots(number, [0, 0.25, 0.8][number % 3])
        write_pyramid(root / "data/slides" / f"{name(number)}.tiff", image, 1.0, (1,))
        cells.to_csv(root / "data/labels" / f"{name(number)}.csv", index=False)
        counts = cells["class"].value_counts()
        yield {
            "patient": name(number),
            "tps": 100 * counts.get("TC+", 0) / counts.drop("IC+").sum(),
        }


def detector(weights):
    return {
        "backbone": str(weights),
        "width": 16,
        "crop_px": 48,
        "epochs": 3,
        "epoch_tiles": 400,
        "batch_size": 8,
        "learning_rate": 0.01,
        "nearest_um": 6,
    }


DOTS = {
    "annotations": {"folder": "data/labels", "whole_slides": True},
    "tiling": {"mpp": 1, "tile_px": 64},
    "split": SPLIT,
}


def cell_detection(root, weights):
    list(write_dots(root, 18))
    study = {
        "method": "cell-detection",
        "cohort": {"slides": "data/slides", "group_by": "file"},
        "outcome": {"classes": list(CELL_COLOURS)},
        "model": detector(weights),
    }
    return projects.write_study(root, DOTS | study)


def pdl1_tps(root, weights):
    write_table(root, [row | {"assay": "AB"[k % 2]} for k, row in enumerate(write_dots(root, 42))])
    classifier = {
        "backbone": str(weights),
        "stride": 8,
        "epochs": 2,
        "epoch_tiles": 400,
        "batch_size": 8,
        "learning_rate": 0.01,
    }
    study = {
        "method": "pdl1-tps",
        "cohort": TABLE | {"subgroups": ["assay"]},
        "outcome": {"column": "tps"},
        "model": {"detector": detector(weights), "classifier": classifier, "min_tumour_cells": 20},
    }
    return projects.write_study(root, DOTS | study)


def write_survival(root, patients=90, seed=0):
    """Risk is half in the bags' first feature, and half in the gene g0."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(patients):
        seen, genes = rng.normal(), rng.normal(size=8)
        bag = rng.normal(size=(12, 6)) + np.eye(6)[0] * 2 * seen
        projects.write_bag(root / "data/bags" / f"{name(number)}.h5", bag, 256)
        days, end = rng.exponential(900 * np.exp(-1.2 * (seen + genes[0]))), rng.uniform(600, 4000)
        row = {"patient": name(number), "days": round(min(days, end)) + 1, "dead": int(days < end)}
        rows.append(
            row
            | {"age": round(rng.normal(60, 9))}
            | {f"g{k}_rna": round(g, 3) for k, g in enumerate(genes)}
        )
    write_table(root, rows)
    return {
        "method": "multimodal-survival",
        "cohort": TABLE | {"slides": None, "features": "data/bags", "clinical": ["age"]},
        "omics": {"columns": ["*_rna"]},
        "outcome": SURVIVAL,
        "split": {"folds": 2},
    }


def multimodal_survival(root, weights):
    study, table = write_survival(root), pd.DataFrame(write_patchworks(root, 70))
    write_table(root, table.assign(age=table["grade"], g_rna=table["dead"] + table["grade"] / 3))
    return projects.write_study(
        root,
        study,
        cohort={"slides": "data/slides", "features": None},
        tiling={"mpp": 2, "tile_px": 32},
        encoder={"name": str(weights), "input_px": 32},
        model={"network": "fusion", "epochs": 2, "members": 3},
        split=SPLIT,
    )


def lymph_nodes(seed, deposits):
    """Three nodes at 8 µm, two of them touching, and a deposit of each radius (µm), in turn."""
    shift, image = np.random.default_rng(seed).integers(-10, 11, 2), glass(256, 384)
    image[20:236, 20:364], shapes = PINK, []
    for k, centre in enumerate(np.array([(90, 120), (181, 120), (300, 130)]) + shift):
        cv2.circle(image, centre.tolist(), 45, (235, 235, 120), -1)
        cv2.circle(image, centre.tolist(), 42, PURPLE, -1)
        shapes.append((shapely.Point(8 * centre + 4).buffer(8 * 45), "node"))
        if k < len(deposits):
            cv2.circle(image, centre.tolist(), deposits[k] // 8, DARK, -1)
            shapes.append((shapely.Point(8 * centre + 4).buffer(deposits[k]), "tumour"))
    return noisy(image, seed), shape_table(*map(list, zip(*shapes, strict=True)))


def nodal_burden(root, weights):
    rows = []
    for number in range(36):
        deposits = [[], [240], [160, 280, 200], [64]][number % 4]
        image, shapes = lymph_nodes(number, deposits)
        write_pyramid(root / "data/slides" / f"{name(number)}.tiff", image, 8.0, (1,))
        write_labels(root / "data/labels" / f"{name(number)}.geojson", shapes, 8.0)
        positive = sum(radius > 100 for radius in deposits)
        rows.append(
            {
                "patient": name(number),
                "positive": positive,
                "first": min(positive, 1),
                "days": 900 - 20 * number,
                "dead": int(number % 5 > 0),
            }
        )
    write_table(root, rows)
    network = {
        "backbone": str(weights),
        "stride": 4,
        "epochs": 3,
        "epoch_tiles": 480,
        "batch_size": 8,
        "learning_rate": 0.01,
    }
    study = {
        "method": "nodal-burden",
        "cohort": TABLE | {"mpp": 8},
        "annotations": {"folder": "data/labels"},
        "outcome": {"column": "positive", "readings": {"original": "first"}, "survival": SURVIVAL},
        "tiling": {"mpp": 8, "tile_px": 32},
        "split": SPLIT,
        "model": {
            "nodes": {
                "mpp": 12,
                "width": 4,
                "crop_px": 64,
                "epochs": 4,
                "epoch_tiles": 480,
                "learning_rate": 0.03,
            },
            "tumour": network,
            "screen": network,
            "tiles_per_slide": 40,
        },
    }
    return projects.write_study(root, study)


def patchwork(seed, share):
    """Pink tissue at 2 µm, of which about `share` of the 32-pixel squares are spotted."""
    rng, image = np.random.default_rng(seed), np.full((128, 160, 3), PINK, "u1")
    for y, x in np.argwhere(rng.random((4, 5)) < share) * 32:
        for spot in rng.integers(3, 29, (10, 2)):
            cv2.circle(image, (int(x + spot[0]), int(y + spot[1])), 3, PURPLE, -1)
    return noisy(image, seed)


def write_patchworks(root, count):
    rng = np.random.default_rng(0)
    for number in range(count):
        share = rng.uniform(0, 0.3) + 0.5 * (number % 2)
        write_pyramid(
            root / "data/slides" / f"{name(number)}.tiff", patchwork(number, share), 2.0, (1,)
        )
        days = rng.uniform(100, 1500) if number % 2 else rng.uniform(1200, 4000)
        yield {
            "patient": name(number),
            "site": "AB"[number // 2 % 2],
            "status": ["neg", "pos"][number % 2],
            "days": round(days),
            "dead": number % 2,
            "grade": rng.integers(3),
        }


def receptor_status(root, weights):
    write_table(root, write_patchworks(root, 50))
    model = {
        "backbone": "resnet18",
        "pretrained": False,
        "members": 2,
        "bag_patches": 4,
        "epochs": 1,
    }
    study = {
        "method": "receptor-status",
        "cohort": TABLE,
        "outcome": {"column": "status", "classes": ["neg", "pos"]},
        "tiling": {"mpp": 2, "tile_px": 32, "stain": "none"},
        "split": SPLIT,
        "model": model | {"svm_backbone": str(weights), "referral": {"precision": 0.7}},
    }
    return projects.write_study(root, study)


def key_features(root, weights):
    write_table(root, write_patchworks(root, 80))
    level = {"width": 8, "epochs": 2, "epoch_tiles": 320}
    study = {
        "method": "key-features",
        "cohort": TABLE | {"site": "site", "clinical": ["grade"]},
        "outcome": SURVIVAL,
        "tiling": {"mpp": 2, "tile_px": 32, "stain": "none"},
        "split": SPLIT,
        "model": {
            "features": 4,
            "zoom": 2,
            "subpatches": 2,
            "restarts": 1,
            "low": level,
            "high": level,
        },
    }
    return projects.write_study(root, study)


STUDIES = {
    study.__name__.replace("_", "-"): study
    for study in (
        slide_label,
        tile_label,
        cell_detection,
        pdl1_tps,
        multimodal_survival,
        nodal_burden,
        receptor_status,
        key_features,
    )
}


def run_survival(root, until="evaluate", **changes):
    project = projects.write_study(root, write_survival(root), **changes)
    projects.run_stages(project, until)
    return project, projects.model_of(project)


def init_slide_project(root, weights, **changes):
    root.mkdir()
    projects.cli(root, "init", ".")
    write_table(root, write_patchworks(root, 30))
    settings = {
        "cohort": {"features": None, "slides": "data/slides"},
        "tiling": {"mpp": 2, "tile_px": 32},
        "encoder": {"name": str(weights), "input_px": 32},
        "split": {"test_fraction": 0},
    }
    return projects.write_study(root, **settings | changes)
