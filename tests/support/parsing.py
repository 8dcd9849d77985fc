"""Reading an outcome from columns of text."""

import pandas as pd

from coverslip.cohort.columns import parse_table
from coverslip.cohort.expectations import validate
from coverslip.cohort.settings import CohortSettings
from coverslip.cohort.sources import TableSource


def parsed(outcome, settings=None, **columns):
    length = len(next(iter(columns.values())))
    table = pd.DataFrame({"id": [f"p{i}" for i in range(length)]} | columns, range(2, length + 2))
    cohort = CohortSettings(table="t.csv", patient="id", features="bags", **settings or {})
    result = parse_table(
        [TableSource(table, "t.csv", "id")], cohort, outcome.read, outcome.required
    )
    return result.rows, [p for finding in validate(result.rules, "t.csv") for p in finding.problems]
