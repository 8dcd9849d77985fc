"""ER status on TCGA breast bags through `dvc repro`, beside logistic regression on its folds."""

import json
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import yaml
from common import arguments, run, seconds, verdict
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# The default split first. The others show how much the draw alone moves the figure.
SPLITS = {
    "er": {},
    "er-1": {"salt": "1", "seed": 1},
    "er-2": {"salt": "2", "seed": 2},
    "er-3": {"salt": "3", "seed": 3},
}


def logistic_auc(table: pd.DataFrame, bags: Path) -> float:
    """Written apart from Coverslip's own baseline, from predictions.csv and the bags alone."""
    means = []
    for patient in table["patient"]:
        tiles = [h5py.File(path)["features"][:] for path in bags.glob(f"{patient}*")]
        means.append(np.concatenate(tiles).astype(float).mean(axis=0))
    x, y, score = np.array(means), (table["label"] == "Positive").to_numpy(), np.zeros(len(table))
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    search = GridSearchCV(
        model, {"logisticregression__C": np.logspace(-3, 0, 7)}, scoring="neg_log_loss"
    )
    for fold in set(table["fold"]):
        train, held = ~table["fold"].isin([fold, "test"]), table["fold"] == fold
        score[held] = search.fit(x[train], y[train]).predict_proba(x[held])[:, 1]
    return roc_auc_score(y, score)


def main() -> None:
    tcga = arguments(__doc__).data / "tcga"
    cohort = {
        "table": str(tcga / "clinical/nationwidechildrens.org_clinical_patient_brca.txt"),
        "patient": "bcr_patient_barcode",
        "features": str(tcga / "features/brca"),
        "patient_from_slide": "^(TCGA-..-....)",
    }
    outcome = {
        "column": "er_status_by_ihc",
        "classes": ["Negative", "Positive"],
        "exclude": ["Indeterminate"],
    }
    with tempfile.TemporaryDirectory() as folder:
        root, found = Path(folder, "project"), []
        run("coverslip", "init", root)
        for name, split in SPLITS.items():
            study = {"method": "slide-label", "cohort": cohort, "outcome": outcome, "split": split}
            (root / "pipelines" / f"{name}.yaml").write_text(yaml.safe_dump(study))
            (root / "params.yaml").write_text(f"studies: [{name}]")
            took = seconds(lambda: run("dvc", "repro", cwd=root))
            run("coverslip", "promote", name, cwd=root)
            table = pd.read_csv(root / "results" / name / "predictions.csv", dtype={"fold": str})
            metrics = json.loads((root / "results" / name / "metrics.json").read_text())
            found.append(
                (
                    roc_auc_score(table["label"] == "Positive", table["score"]),
                    logistic_auc(table, tcga / "features/brca"),
                )
            )
            print(
                f"{name}: {len(table)} patients, {took:.0f} s, AUC {metrics['all_held_out']},"
                f" logistic {found[-1][1]:.4f}, test set {metrics['primary']}"
            )
        for organ in ("brca", "kirc", "luad", "prad"):
            run("coverslip", "predict", "er", tcga / "features" / organ, "--out", organ, cwd=root)
            declined = pd.read_csv(root / organ / "predictions.csv")["status"] != "scored"
            print(f"{organ}: {declined.mean():.0%} of {len(declined)} slides are not evaluable")
    verdict("AUC on the default split", found[0][0], 0.84)
    verdict("Gain over logistic regression there", found[0][0] - found[0][1], -0.01)
    print("Mean of the splits: {:.4f}, logistic {:.4f}".format(*np.mean(found, axis=0)))


if __name__ == "__main__":
    main()
