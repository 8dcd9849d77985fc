"""Evaluating a score against a pathologist's."""

import numpy as np
import pandas as pd

from coverslip.cohort.ranges import group_names
from coverslip.contract.task import Plot, Task
from coverslip.stats import agreement
from coverslip.stats.metrics import Metric, proportion
from coverslip.tasks.curves import roc, roc_plot
from coverslip.tasks.linear import ridge_scores


def groups(values: pd.Series, cutoffs: tuple[float, ...]) -> np.ndarray:
    """Give the index of each value's range between the cut-offs."""
    return np.searchsorted(cutoffs, values.fillna(0).to_numpy(), "right")


class ScoreAgreement(Task):
    """Evaluates agreement over the slides that got a score; `evaluable` says how many did."""

    primary, chance, score_range = "kappa", 0.0, 100.0

    def __init__(self, cutoffs: tuple[float, ...], combined_cutoffs: tuple[float, ...]) -> None:
        self.cutoffs, self.combined_cutoffs = cutoffs, combined_cutoffs
        kinds = {
            "sensitivity": "Sensitivity",
            "specificity": "Specificity",
            "precision": "PPV",
            "accuracy": "Accuracy",
            "f1": "F1",
        }
        self.titles = {
            "kappa": "Kappa of the score's categories",
            "correlation": "Correlation",
            **{
                f"{k}_at_{c:g}": f"{title}, for a score ≥ {c:g}"
                for c in cutoffs
                for k, title in kinds.items()
            },
            "evaluable": "Share of slides that are evaluable",
            "combined_kappa": "Kappa of CPS categories",
            "combined_correlation": "Correlation of CPS",
        }

    def _agreement(
        self, score: pd.Series, reference: pd.Series, cutoffs: tuple[float, ...]
    ) -> dict[str, Metric]:
        both = (score.notna() & reference.notna()).to_numpy()
        return {
            "kappa": agreement.kappa(groups(score, cutoffs), groups(reference, cutoffs), both),
            "correlation": agreement.pearson(
                score.to_numpy(float), reference.to_numpy(float), both
            ),
        }

    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        score = table["score"]
        reference = table["reference"]
        scored = table["score"].notna().to_numpy()
        found = self._agreement(score, reference, self.cutoffs)
        for cutoff in self.cutoffs:
            calls = agreement.two_by_two(
                (score >= cutoff).to_numpy(), (reference >= cutoff).to_numpy(), scored
            )
            found |= {f"{name}_at_{cutoff:g}": metric for name, metric in calls.items()}
        found["evaluable"] = proportion(scored)
        if {"combined", "reference_combined"} <= set(table):
            combined = self._agreement(
                table["combined"], table["reference_combined"], self.combined_cutoffs
            )
            found |= {f"combined_{name}": metric for name, metric in combined.items()}
        return found

    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        counts = (
            table["patient"][table["score"].notna()].groupby(table["reference_group"]).nunique()
        )
        names = group_names(self.cutoffs)
        return {f"with a score of {name}": int(counts.get(name, 0)) for name in names}

    def worst_answers(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Answer 0 or the top score: the wrong side of each cut-off in turn, then the further."""
        top, combined = max(100, *self.cutoffs), {}
        if "reference_combined" in table:
            reached = table["reference_combined"] >= self.combined_cutoffs[0]
            combined["combined"] = np.where(reached, 0, 100)
        return [
            pd.DataFrame({"score": np.where(table["reference"] >= at, 0, top), **combined})
            for at in (*self.cutoffs, top / 2)
        ]

    def baseline(
        self, train: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame
    ) -> pd.DataFrame:
        return ridge_scores(train["reference"], inputs, new)

    def plots(self, table: pd.DataFrame) -> list[Plot]:
        score, reference = table["score"].to_numpy(), table["reference"].to_numpy()
        return [
            roc_plot(
                [c for at in self.cutoffs for c in roc(f"score ≥ {at:g}", reference >= at, score)]
            )
        ]

    def example_patients(self, table: pd.DataFrame) -> list[str]:
        """Choose one of each group, the one that the filter changed most, and the worst error."""
        table = table.assign(miss=(table["score"] - table["reference"]).abs())
        typical = (
            table.sort_values("miss").groupby("reference_group").head(1).sort_values("reference")
        )
        extremes = [table.nlargest(1, "removed"), table.nlargest(1, "miss")]
        return list(dict.fromkeys(pd.concat([typical, *extremes])["patient"]))

    def format_prediction(self, row: pd.Series) -> str:
        if pd.isna(row["score"]):
            return "not evaluable"
        text = f"{row['score']:.1f} ({row['score_low']:.1f} to {row['score_high']:.1f})"
        return f"{text}, group {row['predicted']}"
