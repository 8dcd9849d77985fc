"""Each stage and interface at a usual size and at ten times it, on inputs made for this alone."""

import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml
from common import peak_gb, project, run_parts, verdict

from coverslip.pipeline.stages import STAGES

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
    print(name, table.assign(all=[table.iloc[0].sum(), table.iloc[1].max()]).round(1), flush=True)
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


if __name__ == "__main__":
    run_parts(__doc__, cohorts)
