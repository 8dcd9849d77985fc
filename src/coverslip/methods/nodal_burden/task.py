"""Evaluating N stage against the table's, and nodes against outlines where there are any."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from coverslip.contract.task import Plot, Task
from coverslip.stats import agreement
from coverslip.stats.metrics import BoundedMetric, Metric, mean_of, proportion, ratio_of
from coverslip.tasks.curves import roc, roc_plot
from coverslip.tasks.linear import ridge_scores

# A metric: its title, and the counts of `comparison.node_counts` that it divides.
_OF_OUTLINES = {
    "nodes_separated": ("Share of outlined nodes found apart", "separated", "nodes"),
    "node_sensitivity": ("Nodes with any deposit: sensitivity", "deposit_hit", "deposit_true"),
    "node_specificity": ("Nodes with any deposit: specificity", "deposit_cleared", "deposit_clear"),
    "positive_node_sensitivity": ("Positive nodes: sensitivity", "positive_hit", "positive_true"),
    "positive_node_specificity": (
        "Positive nodes: specificity",
        "positive_cleared",
        "positive_clear",
    ),
}


class NodalStaging(Task):
    """Evaluates N stage over the patients who got one; `evaluable` says how many did."""

    primary, chance = "stage_kappa", 0.0
    lower_is_better = frozenset({"t_mln_error"})

    def __init__(self, fewest_nodes: Sequence[int]) -> None:
        self.fewest_nodes = fewest_nodes  # that are positive in each stage, from the lowest
        self.titles = {
            "stage_kappa": "Weighted kappa of N stage",
            "stage_accuracy": "Same N stage",
            "sensitivity": "Patients with a positive node: sensitivity",
            "specificity": "Patients with a positive node: specificity",
            "evaluable": "Share of patients who are evaluable",
            **{
                f"{a}_{b.lower()}": f"{a.capitalize()} {b}"
                for a in ("node", "tumour")
                for b in ("Dice", "Jaccard")
            },
            **{name: title for name, (title, _, _) in _OF_OUTLINES.items()},
            "t_mln_error": "Mean error in T/MLN",
        }

    def stages(self, counts: pd.Series) -> np.ndarray:
        """Give the index of each count's stage."""
        return np.searchsorted(self.fewest_nodes, counts.fillna(0).round().clip(0), "right") - 1

    def _of_outlines(self, table: pd.DataFrame) -> dict[str, Metric]:
        def column(name: str) -> np.ndarray:
            return table[f"outlines:{name}"].fillna(0).to_numpy(float)

        found: dict[str, Metric] = {}
        for name in ("node", "tumour"):
            shared, summed = column(f"{name}_shared"), column(f"{name}_summed")
            found |= {
                f"{name}_dice": ratio_of(2 * shared, summed),
                f"{name}_jaccard": ratio_of(shared, summed - shared),
            }
        for name, (_, top, bottom) in _OF_OUTLINES.items():
            found[name] = BoundedMetric(ratio_of(column(top), column(bottom)), [column(bottom) > 0])
        # Where only one side finds a positive node, the error is that side's whole T/MLN.
        predicted, reference = table["t_mln"], table["outlined_t_mln"]
        counted = reference.notna() | (predicted.notna() & (table["reference"] == 0))
        error = (predicted.fillna(0) - reference.fillna(0)).abs()
        return found | {"t_mln_error": mean_of(error.to_numpy(), counted.to_numpy())}

    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        predicted = self.stages(table["score"])
        reference = self.stages(table["reference"])
        staged = table["score"].notna().to_numpy()
        calls = agreement.two_by_two(predicted > 0, reference > 0, staged)
        return {
            "stage_kappa": agreement.kappa(predicted, reference, staged, power=1),
            "stage_accuracy": proportion(predicted == reference, staged),
            **{name: calls[name] for name in ("sensitivity", "specificity")},
            "evaluable": proportion(staged),
            **(self._of_outlines(table) if "outlines:nodes" in table else {}),
        }

    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        positive = table["reference"][table["score"].notna()] > 0
        return {
            "with a positive node": int(positive.sum()),
            "with no positive node": int((~positive).sum()),
        }

    def worst_answers(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Answer the lowest or the highest stage: the further one, and then the wrong call."""
        stages, most = self.stages(table["reference"]), self.fewest_nodes[-1]
        middle = (len(self.fewest_nodes) - 1) / 2
        return [pd.DataFrame({"score": np.where(stages < at, most, 0)}) for at in (middle, 1)]

    def baseline(
        self, train: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame
    ) -> pd.DataFrame:
        return ridge_scores(train["reference"], inputs, new)

    def plots(self, table: pd.DataFrame) -> list[Plot]:
        positive = (table["reference"] > 0).to_numpy()
        return [roc_plot(roc("a positive node", positive, table["score"].to_numpy()))]

    def example_patients(self, table: pd.DataFrame) -> list[str]:
        """Choose the patients with most positive nodes, most micrometastases and most error."""
        table = table.assign(miss=(table["score"] - table["reference"]).abs())
        tops = (table.nlargest(1, key)["patient"] for key in ("score", "micro", "miss"))
        return list(dict.fromkeys(patient for top in tops for patient in top))

    def format_prediction(self, row: pd.Series) -> str:
        text = f"{row['score']:.0f} of {row['examined']:.0f} nodes positive"
        ratio = "" if pd.isna(row["t_mln"]) else f"T/MLN {row['t_mln']:.2f}"
        return ", ".join(filter(None, [text, row.get("predicted"), ratio]))
