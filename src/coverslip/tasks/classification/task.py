"""Evaluating predictions of a class."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from coverslip.contract.task import Curve, Plot, Task, roc, roc_plot
from coverslip.core.threads import one_blas_thread
from coverslip.reports.sections import Figure, Section
from coverslip.stats import calibration, metrics
from coverslip.stats.metrics import Metric
from coverslip.stats.thresholds import precision_by_threshold

REFER = "refer"


def class_indices(labels: pd.Series, classes: Sequence[str]) -> np.ndarray:
    """Each label's position among the classes."""
    return labels.map({name: index for index, name in enumerate(classes)}).to_numpy(np.int64)


def class_table(probabilities: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """`score`, `predicted` and `p_<class>`. The score is the expected class, scaled to 0..1."""
    return pd.DataFrame(
        {
            "score": probabilities @ np.linspace(0, 1, len(classes)),
            "predicted": np.array(classes, object)[probabilities.argmax(axis=1)],
            **{f"p_{name}": probabilities[:, index] for index, name in enumerate(classes)},
        }
    )


class Classification(Task):
    """Two or more classes, predicted as probabilities."""

    chance = 0.5
    truth = ("label",)
    lower_is_better = frozenset({"brier", "calibration_error"})

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = classes
        self._sides = [("positive", classes[1]), ("negative", classes[0])]
        self.titles = {
            "auc": "AUC",
            "accuracy": "Accuracy",
            "balanced_accuracy": "Balanced accuracy",
            "sensitivity": f"Sensitivity for {classes[1]}",
            "specificity": "Specificity",
            "brier": "Brier score",
            "calibration_error": "Calibration error",
            "coverage": "Share called, not referred",
            **{f"{side}_precision": f"Precision of {name} calls" for side, name in self._sides},
            **{f"{side}_coverage": f"Share called {name}" for side, name in self._sides},
        }

    def _arrays(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        probabilities = table[[f"p_{name}" for name in self.classes]].to_numpy(float)
        return class_indices(table["label"], self.classes), probabilities

    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        labels, probabilities = self._arrays(table)
        recalls = [metrics.recall(labels, probabilities, k) for k in range(len(self.classes))]
        return {
            "auc": metrics.auc(labels, probabilities),
            "accuracy": metrics.mean_of(probabilities.argmax(axis=1) == labels),
            "balanced_accuracy": metrics.average(recalls),
            **({"sensitivity": recalls[1], "specificity": recalls[0]} if len(recalls) == 2 else {}),
            "brier": metrics.brier(labels, probabilities),
            "calibration_error": calibration.calibration_error(
                *calibration.forecasts(labels, probabilities)
            ),
            **(self._referral_metrics(table) if "decision" in table else {}),
        }

    def _referral_metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        found = {"coverage": metrics.proportion((table["decision"] != REFER).to_numpy())}
        for side, name in self._sides:
            called = (table["decision"] == name).to_numpy()
            found[f"{side}_precision"] = metrics.proportion(
                (table["label"] == name).to_numpy(), called
            )
            found[f"{side}_coverage"] = metrics.proportion(called)
        return dict(found)

    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        counts = table.groupby("label")["patient"].nunique()
        return {f"of class {name}": int(counts.get(name, 0)) for name in self.classes}

    def worst_answers(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        labels, last = class_indices(table["label"], self.classes), len(self.classes) - 1
        return [class_table(np.eye(last + 1)[np.where(labels > last / 2, 0, last)], self.classes)]

    def baseline(
        self, train: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame
    ) -> pd.DataFrame:
        from sklearn.linear_model import LogisticRegressionCV

        from coverslip.cohort.splits import assign_folds
        from coverslip.evaluation.baselines import design_matrices

        labels = class_indices(train["label"], self.classes)
        if inputs.columns.empty:
            shares = np.bincount(labels, minlength=len(self.classes)) / len(labels)
            return class_table(np.tile(shares, (len(new), 1)), self.classes)
        seen, unseen = design_matrices(inputs, new)
        fold = assign_folds(train["patient"], train["label"], 5, seed=0)
        model = LogisticRegressionCV(
            Cs=np.logspace(-3.5, 0.5, 9),
            l1_ratios=(0,),
            cv=[(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)],
            scoring="neg_log_loss",
            max_iter=300,
            use_legacy_attributes=False,
        )
        # The weakest penalties may not converge.
        with one_blas_thread(), warnings.catch_warnings(action="ignore"):
            return class_table(model.fit(seen, labels).predict_proba(unseen), self.classes)

    def plots(self, table: pd.DataFrame) -> list[Plot]:
        from scipy.stats import binomtest

        labels, probabilities = self._arrays(table)
        shown = [1] if len(self.classes) == 2 else range(len(self.classes))
        rocs = [c for k in shown for c in roc(self.classes[k], labels == k, probabilities[:, k])]
        forecast, happened = calibration.forecasts(labels, probabilities)
        points = []
        for rows in calibration.bins_of(forecast).T.astype(bool):
            if rows.any():
                exact = binomtest(int(happened[rows].sum()), int(rows.sum())).proportion_ci()
                points.append((forecast[rows].mean(), happened[rows].mean(), *exact))
        subject = self.classes[1] if len(self.classes) == 2 else "the predicted class"
        reliability = Curve(subject, *np.array(points).T.tolist())
        return [
            roc_plot(rocs),
            Plot(
                "calibration",
                "Calibration",
                f"Probability of {subject}",
                "Observed share",
                [reliability],
            ),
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
            "precision", "Precision by coverage", "Share called", "Precision", curves, False
        )

    def sections(self, table: pd.DataFrame) -> Iterator[Section]:
        from coverslip.reports import plots

        names = pd.CategoricalDtype(self.classes)
        counts = pd.crosstab(
            *(table[key].astype(names) for key in ("label", "predicted")), dropna=False
        )
        figure = plots.matrix("Confusion", "Predicted", "True", counts)
        yield Section(
            "Classes", "The predicted class is the most probable one.", figures=[Figure(figure)]
        )

    def example_patients(self, table: pd.DataFrame) -> list[str]:
        """For each class, the two that were recognised best and the one that was missed worst."""
        chosen = []
        for name in self.classes:
            ranked = table[table["label"] == name].sort_values(f"p_{name}", kind="stable")[
                "patient"
            ]
            chosen += [*ranked[::-1][:2], *ranked[:1]]
        return list(dict.fromkeys(chosen))

    def calibration(self, table: pd.DataFrame) -> tuple[float, float]:
        forecast, happened = calibration.forecasts(*self._arrays(table))
        error = calibration.calibration_error(forecast, happened)(np.ones((1, len(table))))
        return float(error[0]), calibration.chance_calibration_error(forecast)
