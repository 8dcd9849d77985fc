"""The baseline of Couture et al. 2018: an SVM on frozen features, with isotonic calibration."""

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from coverslip.cohort.outcomes import ClassOutcome
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Baseline
from coverslip.contract.slide_input import subsample
from coverslip.core.progress import progress
from coverslip.methods.receptor_status import PATCHES
from coverslip.methods.receptor_status.train import patient_rows
from coverslip.nets.backbones import TileNetwork
from coverslip.nets.runtime import Runtime
from coverslip.tasks.classification.task import class_indices, class_table

_PATCHES = 64  # of each patient


def svm_baseline(data: Dataset, backbone: str) -> Baseline:
    """On the mean features of each patient's patches."""
    assert isinstance(data.outcome, ClassOutcome)
    patches, classes, means = data.patch_set(PATCHES), data.outcome.classes, []
    network = TileNetwork(backbone, True, {"tile_px": len(patches[0]), "classes": 1, "stride": 16})
    runtime = Runtime(network, patches[0])
    for bag in progress(patient_rows(data, patches), "Baseline features", unit="patients"):
        outputs = runtime.stream(patches[k] for k in bag[subsample(len(bag), _PATCHES)])
        means.append(np.mean([features for _, features in outputs], axis=0))

    def learner(train: pd.DataFrame, seen: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        labels = class_indices(train["label"], classes)
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        svm = make_pipeline(StandardScaler(), SVC(kernel="linear", class_weight="balanced"))
        search = GridSearchCV(
            svm, {"svc__C": np.logspace(-4, 0, 5)}, scoring="balanced_accuracy", cv=folds
        )
        best = search.fit(seen.to_numpy(), labels).best_estimator_
        fitted = CalibratedClassifierCV(best, method="isotonic", cv=folds).fit(
            seen.to_numpy(), labels
        )
        return class_table(fitted.predict_proba(new.to_numpy()), classes)

    return Baseline(pd.DataFrame(means), learner)
