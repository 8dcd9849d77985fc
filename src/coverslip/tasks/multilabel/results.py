"""Each target's own result, with control of the false discovery rate."""

import numpy as np
import pandas as pd

from coverslip.stats.fold_auc import auc_p_value, within_fold_auc
from coverslip.stats.intervals import bootstrap
from coverslip.tasks.multilabel.columns import LABEL, PROBABILITY, scored_targets

Scored = tuple[np.ndarray, np.ndarray, np.ndarray]  # labels, probabilities and folds


def by_target(table: pd.DataFrame) -> dict[str, Scored]:
    """Give each target's labels, which are NaN where unknown, its probabilities, and the folds."""
    fold = pd.factorize(table["fold"])[0]
    return {
        name: (table[LABEL + name].to_numpy(float), table[PROBABILITY + name].to_numpy(float), fold)
        for name in scored_targets(table)
    }


def significance(table: pd.DataFrame) -> pd.DataFrame:
    """Give each `target`'s `p` and its Benjamini-Hochberg `q`, from the most significant."""
    from scipy.stats import false_discovery_control

    p = pd.Series({name: auc_p_value(*own) for name, own in by_target(table).items()}, name="p")
    found = p.rename_axis("target").reset_index().assign(q=false_discovery_control(p))
    return found.sort_values("p", kind="stable", ignore_index=True)


def target_results(table: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """Tabulate each target's patients, its AUC with an interval, and its `significance`."""
    targets, tested = by_target(table), significance(table)
    metrics = {name: within_fold_auc(*own) for name, own in targets.items()}
    aucs = bootstrap(metrics, table["patient"].to_numpy())
    rows = [
        {
            "target": name,
            "patients": int((~np.isnan(labels)).sum()),
            "positive": int((labels == 1).sum()),
            **dict(zip(("AUC", "low", "high"), aucs[name].to_json().values(), strict=True)),
            "p": p,
            "q": q,
            "significant": "yes" if q <= fdr else "no",
        }
        for name, p, q in tested.itertuples(index=False)
        for labels in targets[name][:1]
    ]
    return pd.DataFrame(rows).astype(dict.fromkeys(("AUC", "low", "high"), float))
