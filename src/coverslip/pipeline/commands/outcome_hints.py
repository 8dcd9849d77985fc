"""The outcomes that a table could give, as commented lines for a draft study file."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import pandas as pd

from coverslip.cohort.identity import names_an_id
from coverslip.cohort.omics import matching
from coverslip.cohort.plausibility import EVENT_NAME, TIME_NAME, may_be_censored
from coverslip.cohort.values import categories, present
from coverslip.core.spreadsheet import numbers

MOST_VALUES, _MOST_SHOWN, _MOST_GENES = 8, 12, 5
_OUTCOME = re.compile(r"status|grade|label|class|subtype|response|stage|score", re.IGNORECASE)
_MUTATION = re.compile(r"(?P<end>[\W_]mut(ation|ated|ant)?(.status)?)$|^mut(ation)?[\W_]", re.I)
_WILD_TYPE = re.compile(r"wt|wild|neg|no|absent", re.IGNORECASE)

Counts = Mapping[str, Mapping[str, int]]  # by column, each value's patients


def as_yaml(value: object) -> str:
    """Format a value as YAML, on one line whatever it holds."""
    return re.sub(r"[\x7f-\x9f\u2028\u2029]", " ", json.dumps(value, ensure_ascii=False))


def is_mutation(name: str) -> bool:
    """Tell whether a column is named like `TP53_mut`."""
    return bool(_MUTATION.search(name))


def _value_counts(cells: pd.Series) -> dict[str, int]:
    """Count a column's values, if they are few and so identify nobody."""
    counts = categories(cells).value_counts()
    few = 2 <= len(counts) <= MOST_VALUES and counts.median() >= 2
    return dict(sorted(counts.to_dict().items())) if few else {}


def _class_line(name: str, counts: Mapping[str, int]) -> str:
    sizes = ", ".join(map(str, counts.values()))
    return f"# outcome: {{column: {as_yaml(name)}, classes: {as_yaml([*counts])}}}  # {sizes}"


def _wild_type_first(values: Iterable[str]) -> list[str]:
    return sorted(values, key=lambda value: (not _WILD_TYPE.match(value), value))


def _mutation_hints(table: pd.DataFrame, mutations: Counts) -> Iterator[str]:
    """Offer the commonest mutations, and each family of columns that has the same two values."""
    if not mutations:
        return
    yield "\n# For a mutation, put the wild type first."
    for name in sorted(mutations, key=lambda name: -min(mutations[name].values()))[:_MOST_GENES]:
        yield _class_line(name, {v: mutations[name][v] for v in _wild_type_first(mutations[name])})
    families = defaultdict[str, set[str]](set)
    for name, counts in mutations.items():
        if mark := _MUTATION.search(name):
            families[f"*{mark[0]}" if mark["end"] else f"{mark[0]}*"].update(counts)
    for pattern, values in families.items():
        if len(values) == 2 and (count := len(matching(list(table), [pattern]))) > 1:
            given = as_yaml(pattern)
            if values != {"0", "1"}:
                given = f"[{given}], classes: {as_yaml(_wild_type_first(values))}"
            yield f"# outcome: {{column: {given}}}  # all {count} at once"


def _is_measured(name: str, cells: pd.Series) -> bool:
    """Tell whether a column holds many different numbers, and neither ids nor row numbers."""
    values = numbers(cells.str.rstrip("% ")).dropna()
    counts_rows = values.is_unique and values.is_monotonic_increasing and (values % 1 == 0).all()
    return (
        values.nunique() > MOST_VALUES
        and len(values) > present(cells).count() / 2
        and not (counts_rows or names_an_id(name))
    )


def _number_hints(table: pd.DataFrame) -> Iterator[str]:
    found = (name for name in table if _is_measured(name, table[name]))
    if shown := list(islice(found, _MOST_SHOWN)):
        yield "\n# For a number. For two classes of it, put `cutoff: N` in place of `continuous`."
    for name in shown:
        low, middle, high = numbers(table[name].str.rstrip("% ")).quantile([0.05, 0.5, 0.95])
        spread = f"median {middle:.3g}, mostly {low:.3g} to {high:.3g}"
        yield f"# outcome: {{column: {as_yaml(name)}, continuous: true}}  # {spread}"


def outcome_hints(table: pd.DataFrame) -> Iterator[str]:
    """Offer classes, mutations, numbers and survival, from a table with a row for each patient."""
    coded = {name: values for name in table if (values := _value_counts(table[name]))}
    mutations = {name: coded.pop(name) for name in [*coded] if is_mutation(name)}
    timed = [
        name
        for name in table
        if TIME_NAME.search(name) and name not in coded and present(table[name]).nunique() > 2
    ]
    events = [name for name in coded if EVENT_NAME.search(name)]
    yield "# For a class, take the # off one line, and put the lowest class first."
    for name in sorted(coded, key=lambda name: not _OUTCOME.search(name))[:_MOST_SHOWN]:
        yield _class_line(name, coded[name])
    yield from _mutation_hints(table, mutations)
    censored = [name for name in timed if may_be_censored(name, events)]
    yield from _number_hints(table.drop(columns=censored))
    if timed and events:
        yield "\n# For survival, set `method: multimodal-survival`, and fill in every ???."
        yield "# outcome:\n#   time: ???"
        yield "#   censored_time: ???  # only if the censored have a column of their own"
        yield "#   unit: ???  # days, months or years; for dates, give start"
        yield "#   event: {column: ???, happened: [???], censored: [???]}"
        for name in timed[:_MOST_SHOWN]:
            values = numbers(table[name]).dropna()
            span = f"{values.min():g} to {values.max():g}" if len(values) else "text, maybe dates"
            yield f"# A time could be {as_yaml(name)}: {span}"
        for name in events[:_MOST_SHOWN]:
            yield f"# An event could be {as_yaml(name)}: {as_yaml(coded[name])}"
