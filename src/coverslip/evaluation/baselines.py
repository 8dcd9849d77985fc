"""What simple models achieve on the same folds."""

from collections.abc import Collection

import pandas as pd

from coverslip.cohort.columns import CLINICAL
from coverslip.cohort.splits import Split
from coverslip.contract.dataset import Dataset
from coverslip.contract.method import Baseline
from coverslip.training.saved_model import SavedModel

TITLES = {
    "prevalence": "Prevalence alone",
    "hospital": "Hospital alone",
    "clinical": "Clinical variables alone",
    "linear": "Linear model on mean features",
    "ridge": "Ridge Cox models, risks added",
    "svm": "SVM on frozen features",
}


def baseline_predictions(
    model: SavedModel,
    data: Dataset,
    split: Split,
    names: Collection[str] | None = None,
    rows: pd.Index | None = None,
) -> dict[str, pd.DataFrame]:
    """Cross-validate each baseline that the cohort allows. Rows are indexed like `data.units`.

    `names` and `rows` ask for only some baselines, and only some units.
    """
    units, task = data.units, model.task
    columns = {
        "hospital": units.filter(["site"]),
        "clinical": units[[name for name in units if name.startswith(CLINICAL)]],
    }
    baselines = {"prevalence": Baseline(units[[]])}
    baselines |= {
        name: Baseline(table) for name, table in columns.items() if not table.columns.empty
    }
    if names is None or set(names) - {"prevalence", *columns}:
        baselines |= model.method.baselines(list(data.cases()), model.settings(), model.outcome)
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
            if predicted is not None:
                predictions[name].append(predicted.set_axis(units.index[held]))
    return {name: pd.concat(parts) for name, parts in predictions.items() if parts}
