"""Evaluating predictions of a time to an event."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from coverslip.contract.task import Curve, Plot, Task
from coverslip.reports.sections import Figure, Section
from coverslip.stats import survival
from coverslip.stats.intervals import on_rows
from coverslip.stats.metrics import Metric, mean_defined
from coverslip.stats.ridge_cox import RiskSets, ridge_cox
from coverslip.tasks.answers import over_scored
from coverslip.tasks.linear import design_matrices
from coverslip.tasks.survival.columns import HIGH, LOW, outcomes_of, survival_column


def _fold_rows(table: pd.DataFrame) -> list[np.ndarray]:
    return list(table.groupby("fold").indices.values())


class Survival(Task):
    """Evaluates risks. Rank metrics are means over folds, as each fold model has its own scale."""

    primary, chance = "c_index", 0.5
    lower_is_better = frozenset({"integrated_brier"})

    def __init__(self, horizons: Sequence[float]) -> None:
        self.horizons = horizons
        self.titles = {
            "c_index": "C-index",
            **{f"auc_{h:g}y": f"AUC at {h:g} year{'' if h == 1 else 's'}" for h in self.horizons},
            "integrated_brier": "Integrated Brier score",
        }

    def _followed(self, table: pd.DataFrame) -> Sequence[float]:
        """List the horizons that someone was followed past, and that every fold model predicts."""
        known = [
            h for h in self.horizons if table.get(survival_column(h), table["score"]).notna().all()
        ]
        return [h for h in known if h < outcomes_of(table)[0].max(initial=0)]

    def risk_at(self, table: pd.DataFrame, horizon: float) -> np.ndarray:
        """Give the risk that ranks patients at one horizon."""
        return table["score"].to_numpy(float)

    def metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        return over_scored(self._metrics, table)

    def _metrics(self, table: pd.DataFrame) -> dict[str, Metric]:
        (time, event) = outcomes_of(table)
        risk = table["score"].to_numpy(float)
        folds = _fold_rows(table)
        found = {
            "c_index": mean_defined(
                [on_rows(survival.c_index(time[r], event[r], risk[r]), r) for r in folds]
            )
        }
        for horizon in self.horizons:
            (case, weight) = survival.ipcw_labels(time, event, horizon)
            at = self.risk_at(table, horizon)
            each = [on_rows(survival.dynamic_auc(case[r], weight[r], at[r]), r) for r in folds]
            found[f"auc_{horizon:g}y"] = mean_defined(each)
        if (horizons := self._followed(table)) and survival_column(horizons[0]) in table:
            probabilities = table[[survival_column(h) for h in horizons]].to_numpy(float)
            found["integrated_brier"] = survival.integrated_brier(
                time, event, horizons, probabilities
            )
        return found

    def pooled(self, table: pd.DataFrame) -> pd.DataFrame:
        """Pool the folds by within-fold rank, since a subgroup has too few patients in each."""
        by_fold = table.groupby("fold")["score"]
        return table.assign(score=(by_fold.rank() - 0.5) / by_fold.transform("size"), fold="all")

    def counts(self, table: pd.DataFrame) -> dict[str, int]:
        return {"with the event": int(table["event"].sum())}

    def worst_answers(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Answer a risk below every other for an event, and above every other for the censored."""
        (time, event), beyond = outcomes_of(table), table["score"].abs().fillna(0).max() + 1
        probabilities = {
            survival_column(h): (event & (time <= h)).astype(float) for h in self.horizons
        }
        score = np.where(event, -beyond - 1 / (1 + time), beyond)
        return [pd.DataFrame({"score": score, **probabilities})]

    def baseline(
        self, train: pd.DataFrame, inputs: pd.DataFrame, new: pd.DataFrame
    ) -> pd.DataFrame:
        if inputs.columns.empty:
            return pd.DataFrame({"score": np.zeros(len(new))})
        seen, unseen = design_matrices(inputs, new)
        return pd.DataFrame(
            {"score": unseen @ ridge_cox(seen, RiskSets(*outcomes_of(train)), [0.02])[0]}
        )

    def _observed(
        self, table: pd.DataFrame, horizon: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each quartile of forecast's mean, Kaplan-Meier estimate and number of patients."""
        time, event = outcomes_of(table)
        forecast = table[survival_column(horizon)].to_numpy(float)
        quarters = [
            rows for rows in np.array_split(np.argsort(forecast, kind="stable"), 4) if len(rows)
        ]
        observed = [survival.kaplan_meier(time[r], event[r]).predict(horizon) for r in quarters]
        return (
            np.array([forecast[r].mean() for r in quarters]),
            np.array(observed),
            np.array([*map(len, quarters)]),
        )

    def plots(self, table: pd.DataFrame) -> list[Plot]:
        curves = [
            Curve(f"{h:g} y", *(values.tolist() for values in self._observed(table, h)[:2]))
            for h in self._followed(table)
        ]
        axes = "Predicted free of the event", "Kaplan-Meier estimate"
        return [Plot("calibration", "Calibration, in four groups", *axes, curves)]

    def calibration(self, table: pd.DataFrame) -> tuple[float, float] | None:
        """Measure calibration at the last horizon within the median follow-up of the censored."""
        (time, event), horizons = outcomes_of(table), self._followed(table)
        if not horizons:
            return np.nan, np.nan
        follow_up = np.median(time[~event]) if (~event).any() else np.inf
        horizon = max([h for h in horizons if h <= follow_up], default=horizons[0])
        forecast, observed, sizes = self._observed(table, horizon)
        known = sizes * (survival.ipcw_labels(time, event, horizon)[1] > 0).mean()
        noise = np.random.default_rng(0).normal(size=(1000, len(sizes))) * np.sqrt(
            forecast * (1 - forecast) / known
        )
        shares = sizes / sizes.sum()
        by_chance = np.quantile(np.abs(noise) @ shares, 0.95)
        return float(np.abs(forecast - observed) @ shares), float(by_chance)

    def sections(self, table: pd.DataFrame) -> Iterator[Section]:
        from coverslip.reports.survival import survival_curves

        groups = table["predicted"].astype(pd.CategoricalDtype([LOW, HIGH], ordered=True))
        text = (
            "Each patient's group was set by the median risk of the training patients of"
            " their fold."
        )
        try:
            fit = survival.cox(*outcomes_of(table), pd.DataFrame({HIGH: groups == HIGH}))
            ratio, low, high = fit.terms.iloc[0, :3]
            text += f" The hazard ratio of high to low is {ratio:.2f} ({low:.2f} to {high:.2f})."
        except survival.CoxError as error:
            text += f" There is no hazard ratio of high to low: {error}."
        yield Section(
            "Risk groups", text, figures=[Figure(survival_curves("Risk groups", table, groups))]
        )
