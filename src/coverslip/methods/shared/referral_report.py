"""The report's section on referral (abstention)."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from coverslip.contract.trained_model import TrainedModel
from coverslip.methods.shared.referral import DecisionRule
from coverslip.reports.sections import Section
from coverslip.stats.intervals import Estimate, estimate
from coverslip.stats.metrics import proportion
from coverslip.tasks.classification.columns import REFER, THRESHOLD


def _calls(rows: pd.DataFrame, name: str) -> tuple[int, int]:
    called = rows["decision"] == name
    return int(called.sum()), int((called & (rows["label"] == name)).sum())


def _precision(table: pd.DataFrame, name: str) -> Estimate:
    right, called = ((table[column] == name).to_numpy() for column in ("label", "decision"))
    return estimate(proportion(right, called), table["patient"].to_numpy())


def _screening_section(model: TrainedModel, table: pd.DataFrame) -> Section:
    (negative, positive), wanted = model.outcome.classes, model.settings().referral.sensitivity
    counts = pd.DataFrame(
        {
            "held out": 1,
            "ruled out": table["decision"] == negative,
            "positive": table["label"] == positive,
            "missed": (table["decision"] == negative) & (table["label"] == positive),
        }
    )
    folds = counts.groupby(table["fold"]).sum()
    folds.insert(0, THRESHOLD, table.groupby("fold")[THRESHOLD].max())
    total, unit = counts.sum(), model.unit
    text = (
        f"Each model's threshold is set for a sensitivity of {wanted:g} to class {positive}, from"
        f" its own training patients' validation scores. Below it, a {unit} is ruled out and"
        f" called {negative}; the others are referred for the real test. Of all {len(table)}"
        f" held-out {unit}s, {total['ruled out']} are ruled out, among them {total['missed']} of"
        f" the {total['positive']} of class {positive}. Ruling out at random would spare"
        f" {100 * (1 - wanted):.3g}% at that sensitivity."
    )
    if (folds[THRESHOLD] == 0).any():
        fewest = math.ceil(wanted / (1 - wanted) - 1e-9)
        text += (
            f" A threshold of 0 rules out nobody: that sensitivity needs at least {fewest}"
            f" validation {unit}s of class {positive}."
        )
    return Section("Pre-screening", text, {"Pre-screening by fold": folds.reset_index()})


def referral_sections(model: TrainedModel, table: pd.DataFrame, part: str) -> Iterator[Section]:
    """Report the decisions pooled over all held-out units, and each fold model's thresholds."""
    if THRESHOLD in table:
        yield _screening_section(model, table)
    elif "decision" in table:
        yield _referral_section(model, table, part)


def _referral_section(model: TrainedModel, table: pd.DataFrame, part: str) -> Section:
    classes, rule, pooled, folds = model.outcome.classes, model.settings().referral, [], []
    for name in classes:
        called, right = _calls(table, name)
        prevalence = (table["label"] == name).mean()
        precision = str(_precision(table, name))
        pooled.append((name, called, called - right, precision, called / len(table), prevalence))
    for fold, rows in table.groupby("fold"):
        thresholds = DecisionRule(model.part(part, fold), classes, rule).thresholds
        for name, threshold in zip(classes, thresholds, strict=True):
            called, right = _calls(rows, name)
            shown = threshold if np.isfinite(threshold) else "never"
            folds.append((fold, name, shown, len(rows), called, called - right))
    how = {
        "precision": "where the one-sided 95% bound of its precision (PPV) in validation"
        f" reached {rule.precision:g}",
        "paper": "from the threshold with the highest precision (PPV) that called over"
        f" {rule.min_coverage:.0%} in validation",
    }
    unit = model.unit
    text = (
        f"A class is called {how[rule.rule]}. Of all {len(table)} held-out {unit}s,"
        f" {(table['decision'] == REFER).sum()} are referred (abstention). Calling everyone one"
        " class would give its prevalence as the precision."
    )
    tables = {
        "Calls": pd.DataFrame(
            pooled, columns=["call", "made", "wrong", "precision", "coverage", "prevalence"]
        ),
        "Calls by fold": pd.DataFrame(
            folds, columns=["fold", "call", "from probability", "held out", "made", "wrong"]
        ),
    }
    return Section("Referral", text, tables)
