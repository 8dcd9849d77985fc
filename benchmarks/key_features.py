"""`key-features` on simulated prostates, real prostate tiles and TCGA prostate bags."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import yaml
from common import demo_study, peak_gb, project, repro, run_parts, seconds, shown, simulate, verdict
from panda import karolinska_auc, panda_study

import coverslip
from coverslip.contract.task import Task
from coverslip.pipeline.data.loading import load_data
from coverslip.slides import qupath
from coverslip.slides.source import Box
from coverslip.training.trainer import Trainer

FRESH_SEED = 101


def plain_auc(task: Task, table: pd.DataFrame) -> float:
    return task.metrics(table.assign(fold="test"))["auc"](np.ones((1, len(table))))[0]


def patterns(root: Path, name: str, folder: str) -> list[str]:
    """The pattern that most of each feature's tiles lie in, from the most adverse feature."""
    slides = sorted((root / folder / "slides").iterdir())[:60]
    coverslip.predict(
        coverslip.Model(root / "work" / name / "model"), slides, root / f"{name}-maps"
    )
    pairs = []
    for slide in slides:
        tiles, truth = (
            qupath.read_objects(
                json.loads((root / f / f"{slide.stem}.geojson").read_text()), Box(0, 0, 0, 0)
            )
            for f in (f"{name}-maps", f"{folder}/truth")
        )
        tile, field = shapely.STRtree(truth["shape"]).query(
            shapely.centroid(tiles["shape"].to_numpy()), "within"
        )
        pairs += zip(tiles["label"][tile], truth["label"][field], strict=True)
    shares = pd.crosstab(*zip(*pairs, strict=True), normalize="index")
    order = pd.read_csv(root / "results" / name / "explanations/features.csv")["feature"]
    return [
        f"{shares.loc[f].idxmax()} {shares.loc[f].max():.0%}" for f in order if f in shares.index
    ]


def against_truth(root: Path, name: str, folder: str) -> None:
    found = patterns(root, name, folder)
    print("Most adverse:", found[:4], "most favourable:", found[:-5:-1])
    verdict(
        "Ends that the planted patterns lead",
        found[0].startswith("adverse") + found[-1].startswith("favourable"),
        2,
    )
    table = pd.read_csv(root / "results" / name / "predictions.csv").merge(
        pd.read_csv(root / folder / "clinical.csv").filter(regex="patient|true")
    )
    task = coverslip.Model(root / "work" / name / "model").task
    ours = plain_auc(task, table)
    best = plain_auc(task, table.assign(score=table["true_adverse"] - table["true_favourable"]))
    verdict(
        f"AUC {ours:.3f}, short of the true shares' {best:.3f} by", best - ours, 0.05, at_most=True
    )


def permuted(root: Path, name: str) -> None:
    """The autoencoders and clusters read no outcome, so only what follows them is fitted again."""
    study = coverslip.Project(root).study(name)
    model = coverslip.Model(root / "work" / name / "model")
    cohort, whole = load_data(coverslip.Project(root), study)
    fold = cohort.split.folds["test"]
    parts = {part: model.part(part) for part in ("low", "high", "features")}
    found = []
    for seed in range(20):
        moved = (
            whole.units[["time_days", "event"]]
            .sample(frac=1, random_state=seed)
            .reset_index(drop=True)
        )
        data = replace(whole, units=whole.units.assign(**moved))
        fitted, _ = Trainer(study.method).fit_part(
            "predictor", data.of(fold.train), study.model_settings, parts
        )
        predictor = study.method.load_predictor(
            parts | {"predictor": fitted}, study.model_settings, study.outcome
        )
        held = data.of(fold.held_out)
        rows = pd.DataFrame([predictor.predict(case).row for case in held.cases()])
        found.append(plain_auc(model.task, held.units.join(rows)))
    error = np.std(found, ddof=1) / 20**0.5
    verdict(
        f"Permuted: AUC {np.mean(found):.3f} ± {error:.3f}; errors from 0.5",
        abs(np.mean(found) - 0.5) / error,
        3,
        at_most=True,
    )


def demo(data: Path) -> None:
    with project() as root:
        demo_study(root, "prostate", 180)
        against_truth(root, "prostate", "data/prostate")


def fresh(data: Path) -> None:
    template = Path(coverslip.__file__).parent / "pipeline/templates/demo/pipelines/prostate.yaml"
    with project() as root:
        for seed in (FRESH_SEED, FRESH_SEED + 1):
            simulate(root / f"s{seed}", "prostate", 300, seed)
            repro(
                root,
                f"s{seed}",
                yaml.safe_load(template.read_text().replace("data/prostate", f"s{seed}")),
                "explain",
            )
            against_truth(root, f"s{seed}", f"s{seed}")
        permuted(root, f"s{FRESH_SEED}")


def tiles(data: Path) -> None:
    with project() as root:
        for first in ("autoencoder", "encoder"):
            study = panda_study(data, root) | {"method": "key-features", "split": {"folds": 4}}
            study["model"] = {"first": first, "zoom": 0, "features": 30, "low": {"epochs": 3}}
            study |= {"encoder": {"input_px": 64}} if first == "encoder" else {}
            found = repro(root, first, study, "report")
            print(first, found["patients"], shown(found["primary"]), karolinska_auc(root, first))
            verdict("AUC", found["primary"]["value"], 0.85)


def bags(data: Path) -> None:
    clinical = data / "tcga/clinical"
    cohort = {
        "table": str(clinical / "PRAD_clinicalMatrix"),
        "patient": "_PATIENT",
        "site": "tissue_source_site",
        "features": str(data / "tcga/features/prad"),
        "patient_from_slide": "^(TCGA-..-....)",
    }
    gleason = {
        "column": "gleason_score",
        "classes": ["low", "high"],
        "merge": {"low": [6, 7], "high": [8, 9, 10]},
    }
    study = {
        "method": "key-features",
        "cohort": cohort,
        "outcome": gleason,
        "split": {"test_fraction": 0},
    }
    with project() as root:
        found = repro(root, "gleason", study, "explain")
        print(
            found["patients"],
            shown(found["primary"]),
            (root / "results/gleason/explanations/predictors.csv").read_text(),
        )
        verdict("AUC for Gleason 8 or more", found["primary"]["value"], 0.78)
        joined = {
            "table": str(clinical / "TCGA-CDR-SupplementalTableS1.xlsx"),
            "patient": "bcr_patient_barcode",
        }
        study["cohort"] |= {"join": [joined], "clinical": ["gleason_score"]}
        study["outcome"] = {
            "time": "PFI.time",
            "unit": "days",
            "event": {"column": "PFI", "happened": [1], "censored": [0]},
        }
        for name, split in {
            "recurrence": {"test_fraction": 0},
            "hospitals": {"by": "site", "folds": 3},
        }.items():
            found = repro(root, name, study | {"split": split}, "explain")
            print(
                name,
                found["patients"],
                (root / "results" / name / "explanations/predictors.csv").read_text(),
            )


def streaming(data: Path) -> None:
    """Sixty patients and six hundred, with an epoch of all their tiles."""
    template = Path(coverslip.__file__).parent / "pipeline/templates/demo/pipelines/prostate.yaml"
    times = []
    study = yaml.safe_load(template.read_text())
    for patients in (60, 600):
        with project() as root:
            simulate(root / "data/prostate", "prostate", patients, 1)
            study["model"] |= {
                level: {"epochs": 1, "epoch_tiles": 50 * patients} for level in ("low", "high")
            }
            (root / "pipelines/s.yaml").write_text(yaml.safe_dump(study))
            (root / "params.yaml").write_text("studies: [s]")
            times.append(
                seconds(
                    lambda r=root: verdict(
                        "Peak GB", peak_gb("dvc", "repro", "report@s", cwd=r), 2, at_most=True
                    )
                )
            )
    verdict(
        f"Ten times the tiles, in {times[1]:.0f} s: times the time",
        times[1] / times[0],
        11,
        at_most=True,
    )


if __name__ == "__main__":
    run_parts(__doc__, demo, fresh, tiles, bags, streaming)
