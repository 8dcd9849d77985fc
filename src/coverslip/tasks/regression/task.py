"""Evaluating predictions of a number."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from coverslip.contract.task import Curve, Plot, Task
from coverslip.reports.sections import Figure, Section
from coverslip.stats import regression
from coverslip.stats.intervals import bootstrap
from coverslip.stats.metrics import Metric, proportion, ratio_of
from coverslip.tasks.answers import over_scored
from coverslip.tasks.linear import ridge_scores

_MOST_BINS, _FEWEST_IN_BIN = 10, 15
_ONE_SIDED_95 = 1.645


def _arrays(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return table["reference"].to_numpy(float), table["score"].to_numpy(float)


def _covered(table: pd.DataFrame) -> np.ndarray:
    return table["reference"].between(table["score_low"], table["score_high"]).to_numpy()


def _mean(values: np.ndarray) -> Metric:
    return ratio_of(values, np.ones(len(values)))


class Regression(Task):
    """A number, predicted as `score`, from `score_low` to `score_high` with probability `level`."""

    primary, chance, score_range = "correlation", 0.0, None
    lower_is_better = frozenset({"mae", "rmse", "interval_width"})

    def __init__(self, name: str, level: float) -> None:
        self.name, self.level = name, level
        self.titles = {
            "correlation": "Pearson correlation",
            "spearman": "Spearman correlation",
            "r2": "R²",
            "mae": "Mean absolute error",
            "rmse": "Root mean squared error",
            "interval_coverage": f"Share inside their {100 * level:g}% prediction interval",
            "interval_width": "Width of a prediction interval",
            "prevalence": "The median alone",
        }

    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        return over_scored(self._metrics, table)

    def _metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        truth, score = _arrays(table)
        squared = _mean((truth - score) ** 2)
        found = {
            "correlation": regression.correlation(truth, score),
            "spearman": regression.rank_correlation(truth, score),
            "r2": regression.r_squared(truth, score),
            "mae": _mean(np.abs(truth - score)),
            "rmse": lambda weights: np.sqrt(squared(weights)),
        }
        if "score_low" in table:
            found["interval_coverage"] = proportion(_covered(table))
            found["interval_width"] = _mean((table["score_high"] - table["score_low"]).to_numpy())
        return found

    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        return {"with a value": table["patient"].nunique()}

    def worst_answers(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Answer the far end of the range, with an interval that holds nothing else."""
        truth, ends = table["reference"], table[["reference", "score"]].stack()
        wrong = np.where(truth > truth.mean(), ends.min(), ends.max())
        return [pd.DataFrame(dict.fromkeys(("score", "score_low", "score_high"), wrong))]

    def baseline(
        self, train: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame
    ) -> pd.DataFrame:
        return ridge_scores(train["reference"], inputs, new)

    def calibration(self, table: pd.DataFrame) -> tuple[float, float] | None:
        """Give how far the intervals' coverage falls short of their level."""
        if "score_low" not in table:
            return None
        noise = _ONE_SIDED_95 * np.sqrt(self.level * (1 - self.level) / len(table))
        return max(0.0, self.level - _covered(table).mean()), float(noise)

    def plots(self, table: pd.DataFrame) -> list[Plot]:
        """Plot the mean true value of equal groups of patients against their mean prediction."""
        (truth, score), patients = _arrays(table), table["patient"].to_numpy()
        points = []
        bins = min(_MOST_BINS, len(table) // _FEWEST_IN_BIN)
        for rows in np.array_split(np.argsort(score), bins) if bins else ():
            mean = bootstrap({"": _mean(truth[rows])}, patients[rows])[""]
            points.append((score[rows].mean(), mean.value, mean.low, mean.high))
        if not points:
            return []
        limits = float(np.min(points)), float(np.max(points))
        curve = Curve(self.name, *np.array(points).T.tolist())
        labels = f"Predicted {self.name}", f"Mean true {self.name}"
        return [Plot("calibration", "Calibration", *labels, [curve], limits=limits)]

    def sections(self, table: pd.DataFrame) -> Iterator[Section]:
        from coverslip.reports import plots

        (truth, score), predicted = _arrays(table), f"Predicted {self.name}"
        errors = score - truth
        levels = [0, *np.quantile(errors, [0.025, 0.975])]
        figures = [
            plots.scatter("Agreement", f"True {self.name}", predicted, {"": (truth, score)}, True),
            plots.scatter(
                "Errors", predicted, "Predicted less true", {"": (score, errors)}, levels=levels
            ),
        ]
        text = (
            f"Each point is a patient. The mean absolute error is {np.abs(errors).mean():.3g};"
            f" giving everyone these patients' median, {np.median(truth):.3g}, would make it"
            f" {np.abs(truth - np.median(truth)).mean():.3g}. The outer dotted lines hold 95% of"
            " the errors. The weaker the signal, the nearer the mean a good prediction stays."
        )
        yield Section("Predicted and true values", text, figures=list(map(Figure, figures)))

    def format_prediction(self, row: pd.Series) -> str:
        bounds = (
            f" ({row['score_low']:.4g} to {row['score_high']:.4g})" if "score_low" in row else ""
        )
        return f"{row['score']:.4g}{bounds}"
