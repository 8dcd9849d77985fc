"""Evaluating predictions of a class."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from coverslip.cohort.splits import assign_folds
from coverslip.contract.task import Curve, Plot, Task
from coverslip.core.threads import one_blas_thread
from coverslip.reports.sections import Figure, Section
from coverslip.stats import agreement, calibration, metrics
from coverslip.stats.metrics import Metric
from coverslip.stats.thresholds import precision_by_threshold
from coverslip.tasks.answers import over_scored
from coverslip.tasks.classification.columns import REFER, THRESHOLD, class_columns, class_indices
from coverslip.tasks.classification.screening import screening_metrics, screening_results
from coverslip.tasks.curves import calibration_plot, roc, roc_plot
from coverslip.tasks.linear import design_matrices


class Classification(Task):
    """Two or more classes, predicted as probabilities."""

    primary, chance = "auc", 0.5
    lower_is_better = frozenset({"brier", "calibration_error"})

    def __init__(self, classes: Sequence[str], ordered: bool = False) -> None:
        self.classes, self.ordered = classes, ordered
        self._sides = [("positive", classes[1]), ("negative", classes[0])]
        self.titles = {
            "auc": "AUC",
            **{f"class_{name}_auc": f"AUC of {name} against the rest" for name in classes},
            "kappa": "Quadratic weighted kappa",
            "linear_kappa": "Linear weighted kappa",
            "within_one": "Share at most one class off",
            "accuracy": "Accuracy",
            "balanced_accuracy": "Balanced accuracy",
            "sensitivity": f"Sensitivity for {classes[1]}",
            "specificity": "Specificity",
            "brier": "Brier score",
            "calibration_error": "Calibration error (ECE)",
            "ruled_out": "Share ruled out",
            "coverage": "Share called, not referred",
            "positive_precision": f"PPV (right calls of class {classes[1]})",
            "negative_precision": f"NPV (right calls of class {classes[0]})",
            **{f"{side}_coverage": f"Share called {name}" for side, name in self._sides},
        }

    def _arrays(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        probabilities = table[[f"p_{name}" for name in self.classes]].to_numpy(float)
        return class_indices(table["label"], self.classes), probabilities

    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        return over_scored(self._metrics, table)

    def _metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        labels, probabilities = self._arrays(table)
        predicted = class_indices(table["predicted"], self.classes)
        recalls = [metrics.recall(labels, predicted, k) for k in range(len(self.classes))]
        return {
            "auc": metrics.auc(labels, probabilities),
            **{
                f"class_{name}_auc": metrics.binary_auc(labels == k, probabilities[:, k])
                for k, name in enumerate(self.classes)
                if len(self.classes) > 2
            },
            **(self._ordinal_metrics(labels, predicted) if self.ordered else {}),
            "accuracy": metrics.mean_of(predicted == labels),
            "balanced_accuracy": metrics.average(recalls),
            **({"sensitivity": recalls[1], "specificity": recalls[0]} if len(recalls) == 2 else {}),
            "brier": metrics.brier(labels, probabilities),
            "calibration_error": calibration.calibration_error(
                *calibration.forecasts(labels, probabilities)
            ),
            **self._decision_metrics(table),
        }

    def _ordinal_metrics(self, labels: np.ndarray, predicted: np.ndarray) -> dict[str, Metric]:
        everyone = np.ones(len(labels), bool)
        return {
            "kappa": agreement.kappa(predicted, labels, everyone, power=2),
            "linear_kappa": agreement.kappa(predicted, labels, everyone, power=1),
            "within_one": metrics.proportion(np.abs(predicted - labels) <= 1),
        }

    def _screened(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows that are positive, and those that a pre-screen ruled out."""
        negative, positive = self.classes
        return (table["label"] == positive).to_numpy(), (table["decision"] == negative).to_numpy()

    def _decision_metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        if THRESHOLD in table:
            return screening_metrics(*self._screened(table))
        return self._referral_metrics(table) if "decision" in table else {}

    def _referral_metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        decided = (table["decision"] != REFER).to_numpy()
        found: dict[str, Metric] = {"coverage": metrics.proportion(decided)}
        for side, name in self._sides:
            called = (table["decision"] == name).to_numpy()
            right = (table["label"] == name).to_numpy()
            found[f"{side}_precision"] = metrics.proportion(right, called)
            found[f"{side}_coverage"] = metrics.proportion(called)
        return found

    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        counts = table.groupby("label")["patient"].nunique()
        return {f"of class {name}": int(counts.get(name, 0)) for name in self.classes}

    def worst_answers(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Answer the furthest class: called (worst for PPV), then referred (worst for coverage)."""
        labels, last = class_indices(table["label"], self.classes), len(self.classes) - 1
        wrong = np.eye(last + 1)[np.where(labels > last / 2, 0, last)]
        worst = pd.DataFrame(class_columns(wrong, self.classes))
        return [worst.assign(decision=decision) for decision in (worst["predicted"], REFER)]

    def baseline(
        self, train: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame
    ) -> pd.DataFrame:
        from sklearn.linear_model import LogisticRegressionCV

        labels = class_indices(train["label"], self.classes)
        if inputs.columns.empty:
            shares = np.bincount(labels, minlength=len(self.classes)) / len(labels)
            return pd.DataFrame(class_columns(np.tile(shares, (len(new), 1)), self.classes))
        seen, unseen = design_matrices(inputs, new)
        fold = assign_folds(train["patient"], train["label"], 5, seed=0)
        model = LogisticRegressionCV(
            alphas=np.logspace(3.5, -0.5, 9),
            cv=[(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)],
            scoring="neg_log_loss",
            max_iter=300,
        )
        # The weakest penalties may not converge.
        with one_blas_thread(), warnings.catch_warnings(action="ignore"):
            return pd.DataFrame(
                class_columns(model.fit(seen, labels).predict_proba(unseen), self.classes)
            )

    def findings(self, table: pd.DataFrame) -> dict[str, str]:
        if THRESHOLD not in table:
            return {}
        found = screening_results(*self._screened(table), table["patient"].to_numpy())
        said = ", ".join(f"{name} {value}" for name, value in found.items())
        return {"pre-screening": f"over all held-out patients, {said}"}

    def plots(self, table: pd.DataFrame) -> list[Plot]:
        labels, probabilities = self._arrays(table)
        shown = [1] if len(self.classes) == 2 else range(len(self.classes))
        rocs = [c for k in shown for c in roc(self.classes[k], labels == k, probabilities[:, k])]
        subject = self.classes[1] if len(self.classes) == 2 else "the predicted class"
        return [
            roc_plot(rocs),
            calibration_plot(subject, *calibration.forecasts(labels, probabilities)),
            *([self._precision_plot(labels, probabilities)] if len(self.classes) == 2 else []),
        ]

    def _precision_plot(self, labels: np.ndarray, probabilities: np.ndarray) -> Plot:
        curves = []
        for k, name in enumerate(self.classes):
            _, called, hits = precision_by_threshold(probabilities[:, k], labels == k)
            kept = np.unique(np.linspace(0, len(called) - 1, 100).astype(int))
            coverage, precision = called[kept] / len(labels), hits[kept] / called[kept]
            curves.append(Curve(name, coverage.tolist(), precision.tolist()))
        return Plot(
            "precision", "Predictive value by coverage", "Share called", "PPV or NPV", curves, False
        )

    def sections(self, table: pd.DataFrame) -> Iterator[Section]:
        from coverslip.reports import plots

        names = pd.CategoricalDtype(self.classes)
        counts = pd.crosstab(
            *(table[key].astype(names) for key in ("label", "predicted")), dropna=False
        )
        figure = plots.matrix("Confusion", "Predicted", "True", counts)
        how = "the most probable one"
        if THRESHOLD in table:
            how = f"{self.classes[1]} for everyone whom pre-screening does not rule out"
        yield Section("Classes", f"The predicted class is {how}.", figures=[Figure(figure)])

    def example_patients(self, table: pd.DataFrame) -> list[str]:
        """Choose, for each class, the two best-recognised patients and the worst-missed one."""
        chosen = []
        for name in self.classes:
            rows = table[table["label"] == name]
            ranked = rows.sort_values(f"p_{name}", kind="stable")["patient"]
            chosen += [*ranked[::-1][:2], *ranked[:1]]
        return list(dict.fromkeys(chosen))

    def calibration(self, table: pd.DataFrame) -> tuple[float, float]:
        return calibration.error_and_chance(*calibration.forecasts(*self._arrays(table)))
