"""ER status and grade: on TCGA bags through `slide-label`, and on pixels through
`receptor-status`."""

from pathlib import Path

import h5py
import numpy as np
import openslide
import pandas as pd
from common import demo_study, project, repro, run_parts, seconds, shown, verdict
from panda import karolinska_auc, panda_study
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from coverslip.features.encoder import Encoder
from coverslip.features.recipe import EncoderSettings
from coverslip.slides import stains


def logistic_auc(table: pd.DataFrame, bags: Path, positive: str) -> float:
    """Written apart from Coverslip's own baseline, from predictions.csv and the bags alone."""
    means = []
    for patient in table["patient"]:
        tiles = [h5py.File(path)["features"][:] for path in bags.glob(f"{patient}*")]
        means.append(np.concatenate(tiles).astype(float).mean(axis=0))
    x, y, score = np.array(means), (table["label"] == positive).to_numpy(), np.zeros(len(table))
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    search = GridSearchCV(
        model, {"logisticregression__C": np.logspace(-3, 0, 7)}, scoring="neg_log_loss"
    )
    for held in (table["fold"] == fold for fold in set(table["fold"])):
        score[held] = search.fit(x[~held], y[~held]).predict_proba(x[held])[:, 1]
    return roc_auc_score(y, score)


def on_bags(data: Path, table: dict, outcome: dict, aim: float) -> pd.Series:
    """Three seeds of ten folds over everyone, then hospitals held out. Returns the seeds' means."""
    bags, rows = data / "tcga/features/brca", []
    cohort = table | {"features": str(bags), "patient_from_slide": "^(TCGA-..-....)"}
    # At 0.93 the bound asks for about 0.955 of 300 validation calls, which leaves room above 0.94.
    study = {
        "method": "slide-label",
        "cohort": cohort,
        "outcome": outcome,
        "model": {"referral": {"precision": 0.93}},
    }
    with project() as root:
        for seed, split in enumerate([{"test_fraction": 0}] * 3 + [{"by": "site"}]):
            found = repro(
                root, "s", study | {"split": split | {"seed": seed}, "seed": seed}, "evaluate"
            )
            predictions = pd.read_csv(root / "results/s/predictions.csv")
            rows.append({name: value["value"] for name, value in found["metrics"].items()})
            rows[-1]["logistic"] = logistic_auc(predictions, bags, outcome["classes"][1])
            print(
                split,
                found["patients"],
                shown(found["primary"]),
                shown(found["metrics"]["positive_precision"]),
                flush=True,
            )
    results = pd.DataFrame(rows)[
        ["auc", "logistic", "positive_precision", "positive_coverage", "calibration_error"]
    ]
    means = results[:3].mean()
    print(results.round(4), means.round(4).to_dict(), sep="\n")
    verdict("AUC, against logistic regression", means["auc"], means["logistic"])
    verdict("AUC, against the aim", means["auc"], aim)
    verdict("Calibration error", means["calibration_error"], 0.05, at_most=True)
    return means


def er(data: Path) -> None:
    biotab = data / "tcga/clinical/nationwidechildrens.org_clinical_patient_brca.txt"
    table = {"table": str(biotab), "patient": "bcr_patient_barcode", "site": "tissue_source_site"}
    outcome = {
        "column": "er_status_by_ihc",
        "classes": ["Negative", "Positive"],
        "exclude": ["Indeterminate"],
    }
    means = on_bags(data, table, outcome, 0.86)
    verdict("PPV", means["positive_precision"], 0.94)
    verdict("Share called positive", means["positive_coverage"], 0.4)


def grade(data: Path) -> None:
    table = {
        "table": str(data / "tcga/clinical/tcga_brca_complete.csv"),
        "patient": "patient",
        "site": "SITE",
    }
    outcome = {"column": "Grade", "classes": ["low", "high"], "merge": {"low": [1, 2], "high": [3]}}
    on_bags(data, table, outcome, 0.87)


SMALL = {"members": 3, "bag_patches": 16, "epochs": 4}


def prostate(data: Path) -> None:
    with project() as root:
        study = panda_study(data, root) | {
            "method": "receptor-status",
            "split": {"folds": 4},
            "model": SMALL | {"bag_patches": 4},
        }
        study["tiling"]["tile_px"] = 128  # a whole gland fits
        found = repro(root, "panda", study, "report")
        svm = found["baselines"]["svm"]
        print(
            found["patients"],
            shown(found["primary"]),
            "SVM",
            shown(svm),
            f"{found['seconds']:.0f} s",
        )
        print(karolinska_auc(root, "panda"))
        verdict("AUC", found["primary"]["value"], max(0.9, svm["value"]))
        quality = pd.read_csv(
            root / "results/panda/explanations/explanation-quality.csv", index_col=0
        )
        print(quality.to_string())
        verdict(
            "Deletion, LRP less random, lower bound", quality["low"]["Deletion: LRP less random"], 0
        )


def breast(data: Path) -> None:
    table = {"table": str(data / "brca-m2c/breast_labels.csv"), "patient": "patient"}
    study = {
        "method": "receptor-status",
        "cohort": table
        | {
            "slides": str(data / "brca-m2c/images"),
            "patient_from_slide": "^(.{12})",
            "mpp": 0.5,
            "allow_failed_slides": 10,
        },
        "outcome": {"column": "ER_Status_By_IHC", "classes": ["negative", "positive"]},
        "split": {"folds": 3},
        "model": SMALL | {"epochs": 2},
    }
    with project() as root:
        found = repro(root, "breast", study, "evaluate")
    print(found["patients"], shown(found["primary"]), "SVM", shown(found["baselines"]["svm"]))


def demo(data: Path) -> None:
    with project() as root:
        demo_study(root, "receptor", 180)
        print((root / "results/receptor/explanations/relevance-by-type.csv").read_text())
        quality = pd.read_csv(
            root / "results/receptor/explanations/explanation-quality.csv", index_col=0
        )["value"]
    verdict(
        "LRP over SmoothGrad",
        quality["Seconds for a patch, SmoothGrad"] / quality["Seconds for a patch, LRP"],
        10,
    )


def normalising(data: Path) -> None:
    """One core's time to normalise a tile, over every core's time to encode it."""
    slide = openslide.OpenSlide(data / "slides/cmu-1-small-region.svs")
    tiles = [
        np.array(slide.read_region((900, 900 + 20 * k), 0, (224, 224)).convert("RGB"))
        for k in range(64)
    ]
    encoder = Encoder(EncoderSettings())
    encoding = seconds(lambda: list(encoder.encode(tiles)), 3)
    for method in ("vahadane", "macenko", "reinhard"):
        matrix = stains.fit_normaliser(np.array(tiles), method)
        fitting = seconds(lambda m=method: stains.fit_normaliser(np.array(tiles), m))
        took = seconds(lambda m=matrix: [stains.normalise(tile, m) for tile in tiles], 3)
        verdict(
            f"{method}, fitted in {fitting:.2f} s: share of encoding",
            took / encoding,
            0.1,
            at_most=True,
        )


if __name__ == "__main__":
    run_parts(__doc__, er, grade, prostate, breast, demo, normalising)
