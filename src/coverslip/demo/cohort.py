"""The demo cohort: simulated patients from four hospitals, with and without tumour."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from coverslip.core.files import write_json
from coverslip.core.progress import progress
from coverslip.core.spreadsheet import write_csv
from coverslip.core.threads import usable_cores
from coverslip.demo.pyramid import write_pyramid
from coverslip.demo.tissue import Stain, lay_out, render

# Pixel size, stain and share of tumours. Stain goes with prevalence: a trap for a lazy model.
_HOSPITALS = {
    "North": (0.50, Stain(1.0, 1.0, 244), 0.40),
    "East": (0.345, Stain(1.2, 0.85, 238), 0.60),
    "South": (0.92, Stain(0.85, 1.15, 248), 0.35),
    "West": (0.68, Stain(1.1, 1.1, 241), 0.55),
}


def _patient(folder: Path, seed: int, number: int) -> list[dict[str, Any]]:
    rng = np.random.default_rng([seed, number])
    hospital = list(_HOSPITALS)[number % len(_HOSPITALS)]
    mpp, stain, prevalence = _HOSPITALS[hospital]
    tumour, patient = rng.random() < prevalence, f"SIM-{seed}-{number:04d}"
    facts = {
        "hospital": hospital,
        "age": round(rng.normal(60 + 3 * tumour, 10)),
        "sex": rng.choice(["female", "male"]),
        "diagnosis": "tumour" if tumour else "benign",
    }
    rows = []
    for block in "AB"[: 1 + (rng.random() < 0.1)]:  # a second slide never holds tumour
        scene = lay_out(rng, int(rng.integers(1, 4)) if tumour and block == "A" else 0)
        batch = rng.uniform(0.9, 1.1, 2)
        image = render(
            scene, mpp, Stain(stain.haematoxylin * batch[0], stain.eosin * batch[1], stain.glass)
        )
        if rng.random() < 0.15:
            ends = (np.array([[0.03, 0.25], [0.2, 0.04]]) * image.shape[1::-1]).astype(int)
            cv2.line(image, *ends.tolist(), (40, 130, 80), round(45 / mpp))
        write_pyramid(folder / "slides" / f"{patient}-{block}.tiff", image, mpp)
        rows.append(
            {"patient": patient, "slide": f"{patient}-{block}", **facts, "nests": scene.tumour}
        )
    return rows


def write_demo_cohort(folder: Path, patients: int = 140, seed: int = 1) -> None:
    """Write `slides/`, `truth.json` (each slide's nests: x, y and radius in µm) and, last of all,
    `clinical.csv`. A folder that has that table is left alone."""
    if (folder / "clinical.csv").exists():
        return
    with ThreadPoolExecutor(usable_cores()) as pool:
        made = pool.map(lambda number: _patient(folder, seed, number), range(patients))
        rows = [row for own in progress(made, "Simulating", patients, "patients") for row in own]
    write_json(
        folder / "truth.json", {row["slide"]: row.pop("nests").round(1).tolist() for row in rows}
    )
    write_csv(folder / "clinical.csv", pd.DataFrame(rows))
