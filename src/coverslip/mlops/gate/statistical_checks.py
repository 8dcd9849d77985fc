"""The gate's statistical checks. Each `table` holds predictions from `held_out`."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.stats import norm

from coverslip.cohort.columns import SUBGROUP
from coverslip.mlops.gate.policy import Policy
from coverslip.mlops.gate.verdict import Check, judged
from coverslip.reports.pages import interval
from coverslip.stats.intervals import Estimate, bootstrap, difference, on_rows
from coverslip.stats.metrics import proportion
from coverslip.tasks import estimates
from coverslip.tasks.answers import each_way_wrong, unanswered
from coverslip.tasks.estimates import (
    fewest_events,
    gain_over_baseline,
    group_columns,
    groups_of,
    primary,
    primary_estimate,
    with_predictions,
)
from coverslip.training.saved_model import SavedModel

_FALSE_ALARM = 0.05  # for all subgroups together


def sample_size(model: SavedModel, table: pd.DataFrame, policy: Policy) -> Check:
    """Require enough patients who got a score, and enough of them with the rarest outcome."""
    declined = unanswered(model.task, table)
    patients, counts = table["patient"][~declined].nunique(), model.task.counts(table[~declined])
    rarest = min(counts, key=lambda words: counts[words])
    detail = (
        f"{patients} {'test-set' if model.test_set else 'out-of-fold'} patients, {counts[rarest]}"
        f" {rarest}; needs {policy.min_patients} and {policy.min_events}"
    )
    if declined.any():
        detail += (
            f"; {declined.sum()} more {model.unit}s got no score, and count as wrong in"
            " the other checks"
        )
    enough = patients >= policy.min_patients and counts[rarest] >= policy.min_events
    return judged("sample size", enough, detail)


def within_hospitals(model: SavedModel, table: pd.DataFrame, policy: Policy) -> list[Check]:
    """Require the model to beat chance among the patients of one hospital.

    Hospitals differ in patients and slides, so recognising the hospital beats chance overall.
    """
    name, chance = "within hospitals", model.task.chance
    if (found := estimates.within_hospitals(model.task, table)) is None:
        return []
    detail = f"{found} over all held-out patients"
    if not policy.within_hospitals:
        return [Check(name, "shown", detail)]
    if found.low is None:
        detail = "too few hospitals have patients of each outcome to tell it from the hospital"
        return [Check(name, "not computable", detail)]
    return [judged(name, found.low > chance, f"{detail}; the lower bound must be above {chance:g}")]


def _lower_bound(found: Estimate) -> float:
    return -np.inf if found.low is None else found.low


def floors(model: SavedModel, table: pd.DataFrame, policy: Policy) -> list[Check]:
    """Require each metric's lower bound to exceed its floor: at least chance, for the primary."""
    task = model.task
    wanted = {task.primary: task.chance} | {
        task.primary if name == "primary" else name: floor for name, floor in policy.floors.items()
    }
    wanted[task.primary] = max(wanted[task.primary], task.chance)
    lowest, checks = dict[str, Estimate](), []
    for filled in each_way_wrong(task, table):
        metrics = task.metrics(filled)
        if "evaluable" in metrics:
            metrics["evaluable"] = proportion(~unanswered(task, table).to_numpy())
        metrics = {name: own for name, own in metrics.items() if name not in task.lower_is_better}
        known = {name: metrics[name] for name in wanted if name in metrics}
        for name, own in bootstrap(known, table["patient"].to_numpy()).items():
            lowest[name] = min(lowest.get(name, own), own, key=_lower_bound)
    for name, floor in wanted.items():
        title, found = f"{task.titles.get(name, name)} floor", lowest.get(name)
        if found is None:
            checks.append(Check(title, "not computable", f"floors apply to {', '.join(metrics)}"))
        elif found.low is None:
            checks.append(Check(title, "not computable", f"{found}: too few of some outcome"))
        else:
            detail = f"{found}; the lower bound must be above {floor:g}"
            checks.append(judged(title, found.low > floor, detail))
    return checks


def baselines(
    model: SavedModel, table: pd.DataFrame, baselines: Mapping[str, pd.DataFrame], policy: Policy
) -> list[Check]:
    """Show the gain over each baseline, or require it to be above zero if the policy says so.

    A model that is significantly worse than a baseline needs a sign-off.
    """
    checks = []
    for name in dict.fromkeys([*baselines, *policy.beat_baselines]):
        title = f"{name} baseline"
        if name not in baselines:
            detail = "required, but the study has no such baseline; see cohort.site and .clinical"
            checks.append(Check(title, "not computable", detail))
            continue
        theirs = primary_estimate(model.task, with_predictions(table, baselines[name]))
        gain = gain_over_baseline(model.task, table, baselines[name])
        detail = f"{theirs}; the model gains {gain}"
        if name not in policy.beat_baselines:
            worse = gain.high is not None and gain.high < 0
            checks.append(Check(title, "worse" if worse else "shown", detail))
        elif gain.low is None:
            checks.append(Check(title, "not computable", detail))
        else:
            checks.append(judged(title, gain.low > 0, detail))
    return checks


def logged_baselines(summary: Mapping[str, Any], judged_afresh: Collection[str]) -> list[Check]:
    """Quote a method's own baselines as logged. They are costly, so only required ones rerun."""
    return [
        Check(
            f"{name} baseline",
            "shown, worse" if (own["gain"]["high"] or 0) < 0 else "shown",
            f"{interval(own)}; the model gains {interval(own['gain'])}; as logged",
        )
        for name, own in summary.get("baselines", {}).items()
        if name not in (*judged_afresh, "prevalence")
    ]


def referral(table: pd.DataFrame, classes: Iterable[str]) -> Check:
    """Show how often each class is called, since a model that passes may never call one."""
    shares = (f"{(table['decision'] == name).mean():.0%} are called {name}" for name in classes)
    return Check("referral", "shown", f"{', '.join(shares)}; the rest are referred")


def compare(
    gain: Estimate, margin: float
) -> Literal["pass", "fail", "inconclusive", "not computable"]:
    """Test non-inferiority: pass if a loss of `margin` is ruled out; else fail if surely worse."""
    if gain.low is None or gain.high is None:
        return "not computable"
    if gain.low > -margin:
        return "pass"
    return "fail" if gain.high < 0 else "inconclusive"


def calibration(model: SavedModel, table: pd.DataFrame, policy: Policy) -> list[Check]:
    """Fail if the calibration error is over the limit by more than chance explains."""
    if (found := model.task.calibration(table)) is None:
        return []
    (error, chance), limit = found, policy.max_calibration_error
    if np.isnan(error):
        return [Check("calibration", "not computable", "the method gives no probabilities")]
    allowed = float(np.hypot(limit, chance))  # a true error and noise add roughly as squares
    detail = f"error {error:.3f}; at most {allowed:.3f} passes ({limit:g}, plus sampling noise)"
    return [judged("calibration", error <= allowed, detail)]


def out_of_distribution(model: SavedModel, table: pd.DataFrame) -> list[Check]:
    """Show how many of the scores that were judged `predict` would withhold by default."""
    count = int(table["unfamiliar"].eq(True).sum()) if "unfamiliar" in table else 0
    detail = f"{count} of {len(table)} {model.unit}s; `predict` needs --allow-unfamiliar for them"
    return [Check("out of distribution", "shown", detail)] if count else []


def subgroups(
    model: SavedModel, table: pd.DataFrame, policy: Policy, inherited: Iterable[str] = ()
) -> list[Check]:
    """A group fails when it is demonstrably worse than everyone else by more than the margin.

    The columns that the policy names, or else those `inherited` from the champion, must be there.
    """
    columns, table = group_columns(table), model.task.pooled(table)
    if policy.subgroups is not None:
        inherited = [name if name == "site" else SUBGROUP + name for name in policy.subgroups]
    detail = "the policy or the champion has it, but cohort.site and cohort.subgroups do not"
    checks = [
        Check(f"by {name.removeprefix(SUBGROUP)}", "not computable", detail)
        for name in inherited
        if name not in columns
    ]
    gaps, sizes = {}, {}
    for column in columns:
        groups = groups_of(table, column)
        sizes[column] = groups.nunique()
        for group in groups.unique():
            inside = (groups == group).to_numpy()
            sides = [np.flatnonzero(inside), np.flatnonzero(~inside)]
            events = min(fewest_events(model.task, table.iloc[s]) for s in sides)
            if events >= policy.subgroup_min_events:
                own, rest = (on_rows(primary(model.task, table.iloc[s]), s) for s in sides)
                gaps[f"{column}\0{group}"] = difference(own, rest)
    found = bootstrap(gaps, table["patient"].to_numpy(), resamples=1000)
    z = norm.isf(_FALSE_ALARM / max(1, len(gaps)))
    for column, title in columns.items():
        own_gaps = {k.split("\0")[1]: v for k, v in found.items() if k.split("\0")[0] == column}
        name = f"by {'hospital' if column == 'site' else title}"
        checks.append(_groups_check(name, own_gaps, sizes[column], z, policy))
    return checks or [Check("by hospital", "n/a", "the study names no hospital or subgroup")]


def _groups_check(
    name: str, gaps: Mapping[str, Estimate], groups: int, z: float, policy: Policy
) -> Check:
    small = groups - len(gaps)
    if not gaps:
        detail = f"none of {groups} has {policy.subgroup_min_events} patients of each outcome"
        return Check(name, "too few", f"{detail}, with as many outside it")
    bounds = {}
    for group, gap in gaps.items():
        if gap.value is None or gap.error is None:
            return Check(name, "not computable", f"no interval for {group}")
        bounds[group] = gap.value + z * gap.error
    failed = [group for group, bound in bounds.items() if bound < -policy.subgroup_margin]
    shown = failed or [min(bounds, key=lambda group: bounds[group])]
    detail = "; ".join(f"{group} differs from the rest by {gaps[group]}" for group in shown)
    counts = f"{len(gaps)} judged" + (f", {small} too few" if small else "")
    return judged(name, not failed, f"{counts}; {'collapsed' if failed else 'weakest'}: {detail}")
