"""The baseline of Couture et al. 2018: an SVM on frozen features, with isotonic calibration."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from coverslip.contract.case import Case
from coverslip.contract.method import Baseline
from coverslip.contract.slide_input import subsample
from coverslip.core.progress import progress
from coverslip.methods.receptor_status.predictor import patches_of
from coverslip.nets.backbones import TileNetwork
from coverslip.nets.runtime import Runtime
from coverslip.tasks.classification.columns import class_columns, class_indices

_PATCHES = 64  # of each patient


def svm_baseline(cases: Sequence[Case], classes: Sequence[str], backbone: str) -> Baseline:
    """Build the baseline on the mean features of each patient's patches."""
    example, means = patches_of(cases[0])[0], []
    network = TileNetwork(backbone, True, {"tile_px": len(example), "classes": 1, "stride": 16})
    runtime = Runtime(network, example)
    for patches in map(patches_of, progress(cases, "Baseline features", unit="patients")):
        outputs = runtime.stream(patches[subsample(len(patches), _PATCHES)])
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
        return pd.DataFrame(class_columns(fitted.predict_proba(new.to_numpy()), classes))

    return Baseline(pd.DataFrame(means), learner)
