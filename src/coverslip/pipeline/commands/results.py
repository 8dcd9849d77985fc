"""Reading what a study's last run found."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from coverslip.core.files import read_json
from coverslip.evaluation.summary import published
from coverslip.mlops.gate.verdict import Verdict
from coverslip.pipeline.commands.overview import last_verdict
from coverslip.pipeline.data.loading import existing
from coverslip.pipeline.project import Project
from coverslip.reports.pages import headline


@dataclass(frozen=True, repr=False)
class Results:
    """A study's held-out results.

    Attributes:
        headline: The primary result in a sentence.
        primary: The name of the primary metric.
        metrics: A row for each metric by name, with its `value` and the `low` and `high` of its
            95% interval.
        baselines: The same of the primary metric, for each baseline.
        predictions: A row for each held-out patient, slide or tile, as in `predictions.csv`.
        verdict: What the gate said of this model; None if it has not been gated.
        report: The study's `report.html`.
    """

    headline: str
    primary: str
    metrics: pd.DataFrame
    baselines: pd.DataFrame
    predictions: pd.DataFrame
    verdict: Verdict | None
    report: Path

    def __repr__(self) -> str:
        gated = "It has not been gated." if self.verdict is None else self.verdict.headline
        return f"{self.headline} {gated}\n\n{self.metrics!r}"


def _estimates(found: Mapping[str, Mapping[str, Any]], name: str) -> pd.DataFrame:
    table = pd.DataFrame.from_dict(found, "index").reindex(columns=["value", "low", "high"])
    return table.astype(float).rename_axis(name)


def load_results(study: str, project: Path | str = ".") -> Results:
    """Read the results of a study's last run.

    Args:
        study: The name of a study that has run.
        project: Any folder of the project.

    Example:
        >>> load_results("er").metrics.loc["auc"].tolist()  # doctest: +SKIP
        [0.839, 0.774, 0.896]
    """
    found = Project.find(project)
    work = found.work(found.require(study))
    summary = read_json(existing(work / "evaluation.json"))
    return Results(
        headline(summary),
        summary["primary"]["name"],
        _estimates(summary["metrics"], "metric"),
        _estimates(summary["baselines"], "baseline"),
        published(pd.read_parquet(existing(work / "held_out.parquet")), summary["model_hash"]),
        last_verdict(found, study, summary["model_hash"]),
        found.results(study) / "report.html",
    )
