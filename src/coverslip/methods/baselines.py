"""What simple models achieve on the same folds."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.columns import CLINICAL
from coverslip.cohort.splits import Split
from coverslip.methods.contract import Method
from coverslip.methods.dataset import Dataset

TITLES = {
    "prevalence": "Prevalence alone",
    "hospital": "Hospital alone",
    "clinical": "Clinical variables alone",
    "linear": "Linear model on mean features",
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


def baseline_predictions(
    method: Method[Any],
    data: Dataset,
    split: Split,
    names: Collection[str] | None = None,
    rows: pd.Index | None = None,
) -> dict[str, pd.DataFrame]:
    """Held-out predictions of each baseline that the cohort allows, indexed like `data.units`.

    `names` and `rows` ask for only some baselines, and only some units.
    """
    units, task = data.units, method.task(data.outcome)
    columns = {
        "hospital": units.filter(["site"]),
        "clinical": units[[name for name in units if name.startswith(CLINICAL)]],
    }
    inputs = {"prevalence": units[[]]} | {k: v for k, v in columns.items() if not v.columns.empty}
    if names is None or set(names) - {"prevalence", *columns}:
        inputs |= method.baseline_inputs(data.blind())
    inputs = {name: table for name, table in inputs.items() if names is None or name in names}
    predictions: dict[str, list[pd.DataFrame]] = {name: [] for name in inputs}
    for fold in split.folds.values():
        train, held = (units["patient"].isin(side) for side in (fold.train, fold.held_out))
        held &= rows is None or units.index.isin(rows)
        for name, table in inputs.items() if held.any() else ():
            predicted = task.baseline(units[train], table[train], table[held])
            predictions[name].append(predicted.set_axis(units.index[held]))
    return {name: pd.concat(parts) for name, parts in predictions.items()}
