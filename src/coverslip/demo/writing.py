"""Writing a simulated cohort, patient by patient."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from coverslip.core.progress import progress
from coverslip.core.spreadsheet import write_csv
from coverslip.core.threads import usable_cores
from coverslip.slides.qupath import write_objects
from coverslip.slides.source import Box

# Takes a folder and a patient's id, number and random generator. Returns their table rows.
Patient = Callable[[Path, str, int, np.random.Generator], list[dict[str, Any]]]


def write_cohort(folder: Path, patient: Patient, patients: int, seed: int) -> None:
    """Write each patient's files and, last, `clinical.csv`. A folder with one is left alone."""
    if (folder / "clinical.csv").exists():
        return

    def write(number: int) -> list[dict[str, Any]]:
        return patient(
            folder, f"SIM-{seed}-{number:04d}", number, np.random.default_rng([seed, number])
        )

    with ThreadPoolExecutor(usable_cores()) as pool:
        simulated = progress(pool.map(write, range(patients)), "Simulating", patients, "patients")
        rows = [row for patient_rows in simulated for row in patient_rows]
    write_csv(folder / "clinical.csv", pd.DataFrame(rows))


def write_labels(path: Path, shapes: pd.DataFrame, mpp: float, kind: str = "annotation") -> None:
    """Write shapes, given in microns, as QuPath would."""
    in_pixels = shapes.assign(
        shape=shapely.transform(shapes["shape"].to_numpy(), lambda xy: xy / mpp)
    )
    write_objects(path, {kind: in_pixels}, Box(0, 0, 0, 0))


def follow_up(rng: np.random.Generator, log_hazard: float, median_months: float) -> dict[str, Any]:
    """Simulate an exponential time to an event, censored at random between 2 and 9 years."""
    event = rng.exponential(median_months / np.log(2) / np.exp(log_hazard))
    end = rng.uniform(24, 108)
    return {"months": round(min(event, end) + 0.1, 1), "event": int(event <= end)}
