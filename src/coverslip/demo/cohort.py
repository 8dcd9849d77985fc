"""The demo cohort: simulated patients from four hospitals, with and without tumour."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from coverslip.core.files import write_json
from coverslip.demo.canvas import Stain
from coverslip.demo.pyramid import write_pyramid
from coverslip.demo.tissue import lay_out, render

# Pixel size, stain and tumour prevalence. Stain goes with prevalence, as a deliberate confounder.
_HOSPITALS = {
    "North": (0.50, Stain(1.0, 1.0, 244), 0.40),
    "East": (0.345, Stain(1.2, 0.85, 238), 0.60),
    "South": (0.92, Stain(0.85, 1.15, 248), 0.35),
    "West": (0.68, Stain(1.1, 1.1, 241), 0.55),
}


def patient(folder: Path, name: str, number: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Write one or two slides, and in `truth/` their tumour nests: x, y and radius in µm."""
    hospital = list(_HOSPITALS)[number % len(_HOSPITALS)]
    mpp, stain, prevalence = _HOSPITALS[hospital]
    tumour = rng.random() < prevalence
    covariates = {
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
        write_pyramid(folder / "slides" / f"{name}-{block}.tiff", image, mpp)
        write_json(folder / "truth" / f"{name}-{block}.json", scene.tumour.round(1).tolist())
        rows.append({"patient": name, "slide": f"{name}-{block}", **covariates})
    return rows
