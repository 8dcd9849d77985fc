"""Several studies' results in one table and figure."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from coverslip.core.files import read_json
from coverslip.pipeline.data.loading import existing
from coverslip.pipeline.project import Project
from coverslip.reports import plots
from coverslip.reports.pages import interval
from coverslip.reports.sections import Figure, Section, write_analysis
from coverslip.stats.intervals import Estimate
from coverslip.tasks.estimates import gain
from coverslip.training.saved_model import SavedModel


def _paired(project: Project, names: Sequence[str]) -> list[Estimate | str]:
    """Estimate each study's gain over the first, if both held out the same units and outcomes."""
    model = SavedModel(project.work(names[0]) / "model")
    tables = [pd.read_parquet(existing(project.work(name) / "held_out.parquet")) for name in names]
    first, found = model.reported(tables[0]), list[Estimate | str]([""])
    keys = [*first.filter(["patient", "slide", "tile", "fold"]), *model.outcome.columns_in(first)]
    for name, table in zip(names[1:], tables[1:], strict=True):
        same = SavedModel(project.work(name) / "model").task.titles == model.task.titles
        same = same and table.filter(keys).equals(tables[0][keys])
        found.append(gain(model.task, table.loc[first.index], first) if same else "")
    return found


def compare(project: Project, names: Sequence[str], out: Path) -> pd.DataFrame:
    """Write `report.html` into `out`, and return its table."""
    results = {
        n: read_json(existing(project.work(project.require(n)) / "evaluation.json")) for n in names
    }
    rows = [
        {
            "study": name,
            "patients": summary["patients"],
            "metric": summary["titles"][summary["primary"]["name"]],
            "result": interval(summary["primary"], "undefined"),
            **{
                key: interval(value)
                for key, value in summary["baselines"].items()
                if key != "prevalence"
            },
        }
        for name, summary in results.items()
    ]
    table, drawn, text = pd.DataFrame(rows).fillna(""), [], ""
    if any(gains := _paired(project, list(results))):
        table[f"gain over {names[0]}"] = list(map(str, gains))
    for metric, studies in table.groupby("metric")["study"]:
        defined = {
            n: results[n]["primary"] for n in studies if results[n]["primary"]["value"] is not None
        }
        if defined:
            text += (
                f"Mean {metric}: {sum(e['value'] for e in defined.values()) / len(defined):.3f}. "
            )
            drawn.append(
                Figure(plots.forest(defined, str(metric), results[studies.iloc[0]]["chance"]))
            )
    simulated = any(project.study(name).cohort.simulated for name in names)
    section = Section("Results", text, {"Studies": table}, drawn)
    about = "Held-out results, with 95% intervals."
    write_analysis(out, f"compare {sorted(names)}", "Comparison", about, [section], simulated)
    return table
