"""A study's report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coverslip.cohort.cohort import Cohort
from coverslip.cohort.ranges import lower_bound
from coverslip.cohort.splits import TEST, strata
from coverslip.reports.pages import data_uri, write_page
from coverslip.reports.sections import read_sections

_MOST_GROUPS_DRAWN = 40


def _by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for name, reason in sorted(reasons.items()):
        grouped.setdefault(reason, []).append(name)
    return dict(sorted(grouped.items(), key=lambda pair: -len(pair[1])))


def patient_flow(cohort: Cohort) -> dict[str, Any]:
    """Count the listed patients: those analysed, by outcome, and those left out, by reason."""
    units, split = cohort.units, cohort.split
    scored = list(units.filter(["reference", "positive_targets"]))  # ranges do not sort by name
    units = units.sort_values(scored)
    outcomes = units["patient"].groupby(strata(units), sort=not scored).nunique().to_dict()
    return {
        "listed": units["patient"].nunique() + len(cohort.left_out),
        "patients": units["patient"].nunique(),
        "outcomes": dict(sorted(outcomes.items(), key=lambda pair: lower_bound(pair[0]))),
        "sealed": len(split.test_set) if TEST in split.folds else 0,
        "split": split.description,
        "left_out": _by_reason(cohort.left_out),
        "unused": _by_reason(cohort.unused),
        "notes": cohort.notes,
        "slide_notes": {
            row.slide: row.note for row in cohort.slides.itertuples() if getattr(row, "note", "")
        },
    }


def draw_figures(
    summary: Mapping[str, Any],
    curves: Mapping[str, Sequence[Mapping[str, float]]],
    trials: Sequence[Mapping[str, Any]] = (),
) -> dict[str, bytes]:
    """Draw each figure of a report, from an evaluation and the final model's curves and trials."""
    from coverslip.reports import plots

    drawn = {plot["name"]: plots.curves(plot) for plot in summary["plots"]}
    metric = summary["titles"][summary["primary"]["name"]]
    for number, groups in enumerate(summary["groups"].values(), start=1):
        largest = sorted(groups.items(), key=lambda pair: -pair[1]["patients"])
        rows = {f"{name} (n={g['patients']})": g for name, g in largest if g["value"] is not None}
        if rows:
            shown = dict(list(rows.items())[:_MOST_GROUPS_DRAWN])
            everyone = {"Everyone": summary["all_held_out"]}
            drawn[f"group-{number}"] = plots.forest(everyone | shown, metric, summary["chance"])
    for part, curve in curves.items():
        if len(curve) > 1:
            drawn[f"learning-{part}"] = plots.learning(f"Final model: {part}", curve)
    finished = [trial for trial in trials if trial["loss"] is not None]
    for part, key in dict.fromkeys((t["part"], key) for t in finished for key in t["settings"]):
        points = [(t["settings"][key], t["loss"]) for t in finished if t["part"] == part]
        drawn[f"learning-search-{part}-{key}"] = plots.search(f"Search: {part}", key, points)
    return drawn


def write_report(
    path: Path,
    title: str,
    about: str,
    summary: Mapping[str, Any],
    cohort: Cohort,
    recipe: Mapping[str, str],
    simulated: bool,
    figures: Mapping[str, bytes],
) -> None:
    """Write one self-contained page. Its sections are in `explanations/` beside it."""
    write_page(
        path,
        "report.html",
        title=title,
        about=about,
        s=summary,
        flow=patient_flow(cohort),
        simulated=simulated,
        recipe={**recipe, "Model hash": summary["model_hash"]},
        figures={name: data_uri(png, "png") for name, png in figures.items()},
        sections=read_sections(path.with_name("explanations")),
    )
