"""What simple models achieve on the same folds."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from coverslip.cohort.columns import CLINICAL
from coverslip.cohort.splits import Split
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Baseline
from coverslip.training.saved_model import Model

TITLES = {
    "prevalence": "Prevalence alone",
    "hospital": "Hospital alone",
    "clinical": "Clinical variables alone",
    "linear": "Linear model on mean features",
    "ridge": "Ridge Cox models, risks added",
    "svm": "SVM on frozen features",
}


def design_matrices(train: pd.DataFrame, new: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Impute, scale and one-hot encode both tables, by what `train` alone holds."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numeric = train.select_dtypes("number").columns.tolist()
    text = {name: "" for name in train if name not in numeric}
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    encoder = make_column_transformer(
        (make_pipeline(imputer, StandardScaler()), numeric),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), list(text)),
    )
    return encoder.fit_transform(train.fillna(text)), encoder.transform(new.fillna(text))


def ridge_scores(target: pd.Series, inputs: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """A `score` for each of `new`, by ridge regression; with no columns, the median."""
    from sklearn.linear_model import RidgeCV

    if inputs.columns.empty:
        return pd.DataFrame({"score": np.full(len(new), target.median())})
    seen, unseen = design_matrices(inputs, new)
    return pd.DataFrame({"score": RidgeCV(np.logspace(-1, 3, 9)).fit(seen, target).predict(unseen)})


def baseline_predictions(
    model: Model,
    data: Dataset,
    split: Split,
    names: Collection[str] | None = None,
    rows: pd.Index | None = None,
) -> dict[str, pd.DataFrame]:
    """Held-out predictions of each baseline that the cohort allows, indexed like `data.units`.

    `names` and `rows` ask for only some baselines, and only some units.
    """
    units, task = data.units, model.task
    if not task.has_baselines:
        return {}
    columns = {
        "hospital": units.filter(["site"]),
        "clinical": units[[name for name in units if name.startswith(CLINICAL)]],
    }
    baselines = {"prevalence": Baseline(units[[]])}
    baselines |= {
        name: Baseline(table) for name, table in columns.items() if not table.columns.empty
    }
    if names is None or set(names) - {"prevalence", *columns}:
        baselines |= model.method.baselines(data.blind(), model.settings())
    baselines = {
        name: baseline for name, baseline in baselines.items() if names is None or name in names
    }
    predictions: dict[str, list[pd.DataFrame]] = {name: [] for name in baselines}
    known = units.filter(data.outcome.required).notna().all(axis=1)
    for fold in split.folds.values():
        train, held = (units["patient"].isin(side) for side in (fold.train, fold.held_out))
        held &= rows is None or units.index.isin(rows)
        train &= known
        for name, baseline in baselines.items() if held.any() else ():
            learner = baseline.learner or task.baseline
            predicted = learner(units[train], baseline.inputs[train], baseline.inputs[held])
            predictions[name].append(predicted.set_axis(units.index[held]))
    return {name: pd.concat(parts) for name, parts in predictions.items()}
