"""Whether an artefact changes a clinical group with no flag, on simulated slides of a fresh seed.

It takes a project from `coverslip init --demo`, after `dvc repro`.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import verdict

import coverslip
from coverslip.demo import artefacts, simulate
from coverslip.demo.pyramid import write_pyramid

STUDIES = ("pdl1", "nodes", "demo")
DRAWN = ("pen", "fold", "blur", "bubble", "coverslip_edge", "second_section")
OWN_FLAGS = r"interval crosses [\d.]+|under \d+ nodes| and |; "  # those of the methods


def pixels_of(path: Path) -> tuple[np.ndarray, float]:
    with coverslip.open_slide(path) as slide:
        return slide.overview(1), slide.mpp


def with_control(
    image: np.ndarray, mpp: float, control: Path, rng: np.random.Generator
) -> np.ndarray:
    """Mount a round punch of a strongly positive slide beside the specimen."""
    other, own_mpp = pixels_of(control)
    other = cv2.resize(other, None, fx=own_mpp / mpp, fy=own_mpp / mpp)
    centre, radius = np.array(other.shape[1::-1]) // 2, int(rng.uniform(120, 260) / mpp)
    punch = cv2.circle(np.zeros(other.shape[:2], "u1"), centre.tolist(), radius, 1, -1)
    other = np.where(punch[..., None], other, other[0, 0])[:, centre[0] - radius - 8 :]
    return artefacts.beside(image, other, rng.choice([30, 300, 2500]) / mpp)


def spoil(folder: Path, study: str, count: int, seed: int) -> None:
    """Write each patient's first slide as it is, and with one artefact."""
    simulate(folder, study, count, seed)
    table, rng = pd.read_csv(folder / "clinical.csv"), np.random.default_rng(seed)
    kinds = [*DRAWN, "control"] if study == "pdl1" else DRAWN
    for number, patient in enumerate(table["patient"].unique()):
        image, mpp = pixels_of(min((folder / "slides").glob(f"{patient}*")))
        if (kind := kinds[number % len(kinds)]) == "control":
            positive = rng.choice(table["patient"][table["tps"] > 60])
            spoilt = with_control(image, mpp, folder / "slides" / f"{positive}.tiff", rng)
        else:
            spoilt = getattr(artefacts, kind)(image, mpp, rng)
        for name, pixels in (("clean", image), (kind, spoilt)):
            write_pyramid(folder / "pairs" / f"{number}-{name}.tiff", pixels, mpp)


def scored(model: coverslip.Model, folder: Path) -> pd.DataFrame:
    """Give a row for each artefact, with the clean slide's result beside its own."""
    found = model.predict(folder / "pairs", patient_from_slide="(.*)")
    table = found.patients if len(found.patients) else found.slides
    table[["number", "kind"]] = table.iloc[:, 0].str.split("-", expand=True)
    table["flag"] = table.reindex(columns=["flag"])["flag"].fillna("")
    table["quality_flag"] = table["flag"].str.replace(OWN_FLAGS, "", regex=True) != ""
    table["scored"] = table["status"] == "scored"
    clean = table[table["kind"] == "clean"]
    return table[table["kind"] != "clean"].merge(clean, on="number", suffixes=("", "_clean"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--seed", type=int, default=2028)
    parser.add_argument("--slides", type=int, default=84, help="for each study")
    parser.add_argument("--keep", type=Path, help="a folder for the slides and results")
    given, tables = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for study in STUDIES:
            if not (folder := (given.keep or Path(scratch)) / f"{study}-{given.seed}").exists():
                spoil(folder, study, given.slides, given.seed)
            model = coverslip.Model(given.project / "work" / study / "model")
            tables.append(scored(model, folder).assign(study=study))
            tables[-1].to_csv(folder / "results.csv")
    table = pd.concat(tables, ignore_index=True)
    changed = table["scored"] & table["scored_clean"]
    changed &= table["predicted"] != table["predicted_clean"]
    counts = {
        "artefacts": 1,
        "withheld": ~table["scored"],
        "flagged": table["scored"] & table["quality_flag"],
        "changed": changed,
        "silently": changed & ~table["quality_flag"],
    }
    summary = table.assign(**counts).groupby(["study", "kind"])[list(counts)].sum()
    print(summary, summary.sum(), sep="\n")
    verdict("Groups changed with no flag", summary["silently"].sum(), 0, at_most=True)
    # The `demo` cohort has pen on some slides of its own.
    clean = table[
        ~table["flag_clean"].str.contains("(pen)", regex=False) | (table["study"] != "demo")
    ]
    verdict(
        f"Share of {len(clean)} clean slides flagged",
        clean["quality_flag_clean"].mean(),
        0.02,
        True,
    )


if __name__ == "__main__":
    main()
