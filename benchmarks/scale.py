"""Each stage and interface at a usual size and at ten times it, on inputs made for this alone."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml
from common import peak_gb, project, run_parts, seconds, simulate, verdict, write_mosaic

import coverslip
from coverslip.demo import COHORTS
from coverslip.features.encoder import Encoder
from coverslip.features.recipe import EncoderSettings
from coverslip.pipeline.stages import STAGES
from coverslip.pipeline.versioning.templates import template_files

SEED = 207


def measured(*command: object, cwd: Path) -> tuple[float, float]:
    """A command's seconds, and its peak GB."""
    start = time.perf_counter()
    peak = peak_gb(*command, cwd=cwd)
    return time.perf_counter() - start, peak


def by_stage(root: Path, name: str, study: dict) -> pd.DataFrame:
    """Each stage through `dvc repro`."""
    (root / "pipelines" / f"{name}.yaml").write_text(yaml.safe_dump(study))
    (root / "params.yaml").write_text(f"studies: [{name}]")
    rows = {stage: measured("dvc", "repro", f"{stage}@{name}", cwd=root) for stage in STAGES}
    table = pd.DataFrame(rows, ["seconds", "GB"])
    whole = table.assign(all=[table.iloc[0].sum(), table.iloc[1].max()])
    print(name, whole.round(1).to_string(), sep="\n", flush=True)
    return table


def write_cohort(folder: Path, patients: int, genes: int) -> dict:
    """Bags, and genes that go together in programmes, with one value in 200 missing."""
    rng, ids = np.random.default_rng(SEED), [f"P{number:05d}" for number in range(patients)]
    programmes = rng.normal(size=(patients, 30)).astype("f4")
    (folder / "bags").mkdir(parents=True)
    directions = rng.normal(size=(30, 384)) / 10
    for name, own in zip(ids, programmes, strict=True):
        with h5py.File(folder / "bags" / f"{name}.h5", "w") as file:
            file["features"] = (rng.normal(size=(60, 384)) + own @ directions).astype("f2")
    death = rng.exponential(1500 * np.exp(-0.7 * programmes[:, 0]))
    end = rng.uniform(1, 4000, patients)
    columns = {
        "patient": ids,
        "hospital": rng.integers(12, size=patients),
        "days": np.minimum(death, end).round(),
        "dead": (death < end).astype(int),
        "grade": np.where(programmes[:, 1] + rng.normal(size=patients) > 0, "high", "low"),
    }
    for gene in range(genes):
        values = 8 + programmes @ rng.normal(size=30) / 6 + rng.normal(size=patients)
        columns[f"G{gene}_rna"] = pa.array(values.round(3), mask=rng.random(patients) < 0.005)
    pyarrow.csv.write_csv(pa.table(columns), folder / "table.csv")
    pyarrow.csv.write_csv(pa.table(dict([*columns.items()][:5])), folder / "clinical.csv")
    return {"patient": "patient", "site": "hospital", "features": str(folder / "bags")}


def cohorts(data: Path) -> None:
    """500 patients by 2,000 genes, and 5,000 by 20,000."""
    times = []
    for patients, genes in ((500, 2000), (5000, 20_000)):
        with project() as root:
            cohort = write_cohort(root / "cohort", patients, genes)
            event = {"column": "dead", "happened": [1], "censored": [0]}
            survival = {
                "method": "multimodal-survival",
                "cohort": cohort | {"table": "cohort/table.csv"},
                "outcome": {"time": "days", "unit": "days", "event": event},
                "omics": {"columns": ["*_rna"]},
            }
            grade = {
                "method": "slide-label",
                "cohort": cohort | {"table": "cohort/clinical.csv"},
                "outcome": {"column": "grade", "classes": ["low", "high"]},
            }
            print(f"{patients} patients, {genes} genes")
            studies = {"survival": survival, "grade": grade}
            times.append({n: by_stage(root, n, s).iloc[0].sum() for n, s in studies.items()})
            for name, given in (
                ("survival", ["--table", "cohort/table.csv"]),
                ("grade", ["cohort/bags"]),
            ):
                command = "coverslip", "predict", name, *given, "--version", "1", "--out", name
                print("predict {}: {:.1f} s, {:.1f} GB".format(name, *measured(*command, cwd=root)))
    for name, grown in (("survival", 100), ("grade", 10)):
        ratio = times[1][name] / times[0][name]
        verdict(f"{name}, {grown} times the values: times the time", ratio, grown, at_most=True)


def slides(data: Path) -> None:
    """`embed`, against the network alone on tiles that are already in memory."""
    encoder, tile = Encoder(EncoderSettings()), np.zeros((224, 224, 3), "u1")
    alone = 300 / seconds(lambda: list(encoder.encode([tile] * 300)), 3)
    shapes = {
        "biopsy": (13, lambda x, y: abs(x - y) < 0.017),
        "resection": (15, lambda x, y: np.hypot(x - 0.5, y - 0.5) < 0.26),
        "huge resection": (30, lambda x, y: np.hypot(x - 0.5, y - 0.5) < 0.26),
    }
    print(f"The network alone: {alone:.1f} tiles/s")
    for shape, mpp, colour in (
        ("biopsy", 0.465, "ycbcr"),
        ("biopsy", 0.2456, "jpeg2000"),
        ("resection", 0.2456, "rgb"),
        ("resection", 0.465, "jpeg2000"),
        ("huge resection", 0.2456, "ycbcr"),
    ):
        with tempfile.TemporaryDirectory() as name:
            folder, (side_mm, has_tissue) = Path(name), shapes[shape]
            side = round(1000 * side_mm / mpp)
            path = write_mosaic(data, folder / "s.svs", side, mpp, (1, 4, 16), has_tissue, colour)
            took, peak = measured("coverslip", "embed", path, "--out", "a", cwd=folder)
            tiles = pd.read_csv(folder / "a/slides.csv")["tiles"].sum()
            line = (
                f"{shape}, {mpp} µm, {colour}, {tiles} tiles: command {took:.1f} s, {peak:.2f} GB"
            )
            if shape != "huge resection":
                line += f", Python {seconds(partial(coverslip.embed, path, folder / 'b')):.1f} s"
        print(f"{line}; the network is {tiles / alone / took:.0%} of the command", flush=True)


def ten_times(name: str) -> Callable[[Path], None]:
    """A demo study, on ten times its patients."""

    def part(data: Path) -> None:
        with project() as root:
            simulate(root / "cohort", name, 10 * COHORTS[name][1], SEED)
            text = template_files("demo")[Path("pipelines", f"{name}.yaml")].read_text()
            by_stage(root, name, yaml.safe_load(text.replace(f"data/{name}", "cohort")))

    part.__name__ = name
    return part


if __name__ == "__main__":
    run_parts(__doc__, cohorts, slides, *map(ten_times, ("pdl1", "nodes", "receptor")))
