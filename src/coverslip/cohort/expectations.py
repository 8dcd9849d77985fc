"""Running Great Expectations over a table, and turning its failures into messages."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from coverslip.core.errors import first_of

_SHOWN = 10


@dataclass(frozen=True)
class Rule:
    """An expectation on each of `values`. `{value}` in `problem` is filled in from `shown`."""

    title: str
    expectation: str
    values: pd.Series
    problem: str
    shown: pd.Series
    options: dict[str, Any] = field(default_factory=dict)
    source: str | None = None  # the joined table that the values came from

    def on(self, rows: pd.Series) -> Rule:
        """Restrict the rule to the rows in a mask."""
        return replace(self, values=self.values[rows.to_numpy()], shown=self.shown[rows.to_numpy()])


@dataclass(frozen=True)
class Finding:
    """One check's outcome. It passed if there are no problems."""

    title: str
    problems: list[str]


def _messages(rule: Rule, rows: Sequence[int], source: str | None) -> list[str]:
    by_value: dict[str, list[str]] = {}
    source = rule.source or source
    for row, value in rule.shown.iloc[list(rows)].items():
        by_value.setdefault(str(value), []).append(str(row))
    problems = []
    for value, found in list(by_value.items())[:_SHOWN]:
        more = f" and {len(found) - 3} more" if len(found) > 3 else ""
        where = f"{source}, {'rows' if len(found) > 1 else 'row'} {', '.join(found[:3])}{more}: "
        problems.append((where if source else "") + rule.problem.replace("{value}", value))
    if len(by_value) > _SHOWN:
        problems.append(f"{len(by_value) - _SHOWN} more values fail '{rule.title}'.")
    return problems


def validate(rules: Sequence[Rule], source: str | None = None) -> list[Finding]:
    """Run rules over columns of one length as a suite, with a finding for each title.

    With `source`, problems name its rows.
    """
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    logging.getLogger("great_expectations").setLevel(logging.ERROR)
    frame = pd.DataFrame({f"c{i}": rule.values.to_numpy() for i, rule in enumerate(rules)})
    with warnings.catch_warnings(action="ignore"):
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("cohort").add_dataframe_asset("table")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
        suite = gx.ExpectationSuite(
            name="cohort",
            expectations=[
                getattr(gx.expectations, rule.expectation)(column=name, **rule.options)
                for name, rule in zip(frame, rules, strict=True)
            ],
        )
        results = batch.validate(suite, result_format={"result_format": "COMPLETE"}).results
    by_column = {result.expectation_config.kwargs["column"]: result for result in results}
    findings: dict[str, list[str]] = {}
    for name, rule in zip(frame, rules, strict=True):
        result = by_column[name]
        problems = _messages(rule, result.result.get("unexpected_index_list") or [], source)
        if not result.success and not problems:
            problems = [f"'{rule.title}' could not be checked: {result.exception_info}"]
        findings.setdefault(rule.title, []).extend(problems)
    return [Finding(title, first_of(problems)) for title, problems in findings.items()]


def filled(title: str, values: pd.Series, problem: str, shown: pd.Series) -> Rule:
    """Require that no value is missing."""
    return Rule(title, "ExpectColumnValuesToNotBeNull", values, problem, shown)


def among(
    title: str, values: pd.Series, allowed: list[str], problem: str, shown: pd.Series
) -> Rule:
    """Require that each value that is present is one of `allowed`."""
    return Rule(
        title, "ExpectColumnValuesToBeInSet", values, problem, shown, {"value_set": allowed}
    )


def between(
    title: str, values: pd.Series, low: float, high: float, problem: str, shown: pd.Series
) -> Rule:
    """Require that each value that is present lies within bounds."""
    bounds = {"min_value": low, "max_value": high}
    return Rule(
        title, "ExpectColumnValuesToBeBetween", values.astype(float), problem, shown, bounds
    )


def agreeing(title: str, values: pd.Series, keys: pd.Series, problem: str) -> Rule:
    """Require that rows with the same key have the same value."""
    return between(title, values.groupby(keys).transform("nunique"), 0, 1, problem, keys)
