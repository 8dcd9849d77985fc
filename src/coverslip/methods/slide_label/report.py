"""The report's sections for a study of many targets."""

from collections.abc import Iterator

import pandas as pd

from coverslip.contract.trained_model import TrainedModel
from coverslip.reports import plots
from coverslip.reports.sections import Figure, Section
from coverslip.tasks.answers import answered
from coverslip.tasks.classification.screening import screening_results
from coverslip.tasks.estimates import groups_of
from coverslip.tasks.multilabel.columns import DECISION, LABEL
from coverslip.tasks.multilabel.results import target_results

_MOST_DRAWN = 30


def _results_section(results: pd.DataFrame, patients: int, fdr: float) -> Section:
    text = (
        f"Each target is judged on those of all {patients} held-out patients who have its label."
        " Its AUC compares patients whom the same model scored. p tests an AUC above 0.5, and q is"
        f" p adjusted for all {len(results)} targets by Benjamini and Hochberg's method; a q of at"
        f" most {fdr:g} is significant. The intervals are not adjusted, and the targets at the top"
        " were lucky as well as predictable, so expect lower AUCs for them on a new cohort. A"
        " target may also be predictable only through a subtype or a hospital that goes with it."
    )
    shown = results.dropna(subset=["AUC", "low"]).head(_MOST_DRAWN)
    rows = {
        f"{row.target} (q {row.q:.2g})": {"value": row.AUC, "low": row.low, "high": row.high}
        for row in shown.itertuples()
    }
    figures = [Figure(plots.forest(rows, "AUC", 0.5))] if rows else []
    return Section("Targets", text, {"Targets": results}, figures)


def _screening_section(model: TrainedModel, table: pd.DataFrame, targets: pd.Series) -> Section:
    rows = []
    for name in targets:
        own = table[table[LABEL + name].notna()]
        masks = own[LABEL + name] == 1, own[DECISION + name] == model.outcome.classes[0]
        found = screening_results(*(column.to_numpy() for column in (*masks, own["patient"])))
        rows.append({"target": name, **found})
    text = (
        f"Each target's threshold is set for a sensitivity of"
        f" {model.settings().referral.sensitivity:g}, from the training patients' out-of-fold"
        " scores. Below it a patient is ruled out; the others are referred for the real test. A"
        " target with too few positive patients to vouch for that sensitivity rules out nobody."
    )
    return Section("Pre-screening", text, {"Pre-screening": pd.DataFrame(rows)})


def target_sections(model: TrainedModel, table: pd.DataFrame) -> Iterator[Section]:
    """Give every target's result in one table, and likewise its pre-screening if that is set."""
    table = answered(model.task, table)
    results = target_results(table, model.outcome.fdr)
    if "site" in table and table["site"].nunique() > 1:
        by_hospital = model.task.pooled(table).assign(fold=groups_of(table, "site"))
        within = target_results(by_hospital, model.outcome.fdr).set_index("target")["AUC"]
        results["AUC within hospitals"] = results["target"].map(within)
    yield _results_section(results, len(table), model.outcome.fdr)
    if model.settings().referral.sensitivity is not None:
        yield _screening_section(model, table, results["target"])
