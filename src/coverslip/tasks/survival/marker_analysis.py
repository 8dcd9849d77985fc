"""Whether a marker is prognostic: alone, adjusted, and within each stage."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coverslip.cohort.columns import CLINICAL
from coverslip.reports import plots
from coverslip.reports.sections import Figure, Section
from coverslip.reports.survival import survival_curves
from coverslip.stats.intervals import bootstrap, difference
from coverslip.stats.survival import CoxError, c_index, cox
from coverslip.tasks.survival.columns import outcomes_of

_HIGH, _STAGE, _WHY = "high", "stage", "why there is none"
_FEWEST_EVENTS = 2  # on each side, for a finite hazard ratio and more than an anecdote
_MOST_STAGES = 8


@dataclass(frozen=True)
class Marker:
    """Each patient's value and whether it is high (NaN if inapplicable); the cut-off's source."""

    name: str
    values: pd.Series
    high: pd.Series
    cutoff: str


def _ratio(title: str, table: pd.DataFrame, covariates: pd.DataFrame) -> dict[str, Any]:
    """Estimate the first covariate's hazard ratio, among the patients who have every covariate."""
    rows = covariates.dropna().index
    table, first = table.loc[rows], covariates.columns[0]
    design = pd.get_dummies(covariates.loc[rows].infer_objects(), drop_first=True)
    sides = table["event"].astype(bool).groupby(design[first]).sum()
    row = {"model": title, "patients": len(table), "events": int(table["event"].sum())}
    if first == _HIGH and (len(sides) < 2 or sides.min() < _FEWEST_EVENTS):
        return row | {_WHY: f"under {_FEWEST_EVENTS} events on one side of the cut-off"}
    if len(sides) < 2:
        return row | {_WHY: "every patient has the same value"}
    try:
        return row | cox(*outcomes_of(table), design).terms.loc[first].to_dict()
    except CoxError as error:
        return row | {_WHY: str(error)}


def hazard_ratios(table: pd.DataFrame, marker: Marker, stage: pd.Series | None) -> pd.DataFrame:
    """Tabulate Cox hazard ratios: high against low, and per standard deviation of the marker."""
    high = marker.high.astype(float).to_frame(_HIGH)
    others = table[[name for name in table if name.startswith(CLINICAL)]]
    others = others if stage is None else others.assign(**{_STAGE: stage.astype(object)})
    rows = [_ratio("Alone", table, high)]
    if not others.columns.empty:
        rows.append(_ratio("Adjusted", table, high.join(others)))
    for name, in_stage in high.dropna().groupby(stage, observed=True) if stage is not None else ():
        rows.append(_ratio(f"Within {name}", table, in_stage))
    scaled = (marker.values / marker.values.std()).to_frame("marker")
    rows.append(_ratio("Continuous, for each SD", table, scaled))
    if not others.columns.empty:
        rows.append(_ratio("Continuous, adjusted", table, scaled.join(others)))
    columns = ["model", "patients", "events", "ratio", "low", "high", "p", "hazards_p"]
    if any(_WHY in row for row in rows):
        columns.append(_WHY)
    return pd.DataFrame(rows, columns=columns)


def concordances(
    table: pd.DataFrame, marker: Marker, stage: pd.Series | None, extras: Mapping[str, pd.Series]
) -> pd.DataFrame:
    """Tabulate the C-index of the stage, of the marker, and of Cox models that add to the stage."""
    (time, event), value = outcomes_of(table), marker.values.fillna(0)
    risks, failures = {marker.name: value.to_numpy(float)}, []
    if stage is not None:
        covariates, title = pd.DataFrame({_STAGE: stage.cat.codes}), "Stage"
        risks = {title: covariates[_STAGE].to_numpy(float)} | risks
        for name, values in {**extras, marker.name: value}.items():
            covariates, title = covariates.assign(**{name: values}), f"{title} + {name}"
            try:
                risks[title] = cox(time, event, covariates).risk
            except CoxError as error:
                failures.append({"model": title, _WHY: str(error)})
    metrics = {name: c_index(time, event, risk) for name, risk in risks.items()}
    first = next(iter(metrics))
    gains = {
        f"\0{name}": difference(metric, metrics[first])
        for name, metric in metrics.items()
        if name != first
    }
    found = bootstrap(metrics | gains, table["patient"].to_numpy())
    rows = [
        {"model": n, **found[n].to_json(), f"gain over {first}": str(found.get(f"\0{n}", ""))}
        for n in metrics
    ]
    return pd.DataFrame(rows + failures).rename(columns={"value": "C-index"})


def prognosis_sections(
    table: pd.DataFrame, marker: Marker, stage: pd.Series | None, extras: Mapping[str, pd.Series]
) -> Iterator[Section]:
    """Report on a marker. `table` has `patient`, survival and any clinical columns.

    `stage` is an ordered category.
    """
    known = marker.high.notna()
    if table["event"][known].sum() < 2 * _FEWEST_EVENTS:
        yield Section(
            "Prognosis", f"Too few patients with {marker.name} had the event to analyse it."
        )
        return
    groups = pd.Series(
        pd.Categorical.from_codes(marker.high[known].astype(int), ["low", _HIGH], True),
        table.index[known],
    )
    drawn = [Figure(survival_curves(marker.name, table[known], groups))]
    if stage is not None and stage.nunique() <= _MOST_STAGES:
        drawn.insert(0, Figure(survival_curves("Stage", table, stage)))
    ratios = hazard_ratios(table, marker, stage)
    fitted = ratios.dropna(subset="ratio")
    if len(fitted):
        rows = {
            f"{r.model} (n={r.patients})": {"value": r.ratio, "low": r.low, "high": r.high}
            for r in fitted.itertuples()
        }
        drawn.append(Figure(plots.forest(rows, f"Hazard ratio of high {marker.name}", 1, log=True)))
    varying = ", ".join(fitted["model"][fitted["hazards_p"] < 0.05]).lower()
    ending = f"; it may not be for: {varying}" if varying else ", and no model rejects that"
    text = (
        f"{len(table)} patients, {int(np.sum(table['event']))} with the event. {marker.cutoff}"
        " Adjusted models hold the stage and the clinical columns, and leave out patients who lack"
        " one. hazards_p tests whether the ratio is constant in time (proportional hazards)"
        f"{ending}. A combined model is fitted on these patients, so its C-index is a little"
        " optimistic."
    )
    tables = {"Hazard ratios": ratios, "C-indices": concordances(table, marker, stage, extras)}
    yield Section("Prognosis", text, tables, drawn)
