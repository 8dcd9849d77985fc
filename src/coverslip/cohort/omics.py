"""A table's molecular columns, as a matrix of patients by features."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from coverslip.cohort.settings import OmicsSettings
from coverslip.cohort.sources import TableSource
from coverslip.cohort.values import plain_numbers, present
from coverslip.core.errors import format_list
from coverslip.core.spreadsheet import numbers

ENOUGH_OMICS = 0.8  # a patient with a smaller share of the values counts as having none


def match_case(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Rename each column that differs from one of `names` only in letter case."""
    absent = {name.casefold(): name for name in set(names) - set(table.columns)}
    return table.rename(columns=lambda name: absent.get(name.casefold(), name))


def matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Select the names that match a pattern, in any letter case."""
    exact = {pattern.casefold() for pattern in patterns}
    wild = [re.escape(pattern).replace(r"\*", ".*") for pattern in exact if "*" in pattern]
    others = re.compile("|".join(wild))
    return [n for n in names if n and (n.casefold() in exact or others.fullmatch(n.casefold()))]


def _values(text: pd.DataFrame, source: str) -> tuple[np.ndarray, list[str]]:
    values, problems = np.empty(text.shape, np.float32, order="F"), []
    for index, (name, cells) in enumerate(text.items()):
        if (plain := plain_numbers(cells)) is not None:
            values[:, index] = plain
            continue
        cells = cells.astype(object)
        values[:, index] = numbers(cells)
        if len(bad := present(cells[np.isnan(values[:, index])]).dropna()):
            problems.append(
                f"{source}, row {bad.index[0]}: {name} is '{bad.iloc[0]}'. Omics must be numbers:"
                " correct it, leave it empty, or narrow omics.columns."
            )
    more = [f"{len(problems) - 10} more omics columns hold text."] if len(problems) > 10 else []
    return values, problems[:10] + more


def read_omics(
    table: pd.DataFrame,
    patients: pd.Series,
    names: Sequence[str],
    source: str,
    outcome_columns: Collection[str] = (),
) -> tuple[pd.DataFrame, list[str]]:
    """Read the named columns, a row for each patient with any value, and list the problems."""
    chosen = table.loc[patients != "", table.columns.isin(names)]
    patients = patients[patients != ""]
    values, problems = _values(chosen, source)
    if twice := list(chosen.columns[chosen.columns.duplicated()]):
        problems.append(
            f"{source} has several columns called {format_list(twice)}. Rename or drop them."
        )
    if leaked := [name for name in chosen if name in outcome_columns]:
        problems.append(f"omics.columns takes in the outcome ({format_list(leaked)}). Narrow it.")
    matrix = pd.DataFrame(values, patients.to_numpy(), chosen.columns)
    repeated = matrix[matrix.index.duplicated(keep=False)].groupby(level=0)
    differing = repeated.max() > repeated.min()
    if len(clashing := differing[differing.any(axis=1)]):
        problems.append(
            f"{source}: the rows of {format_list(clashing.index)} disagree, as on"
            f" {clashing.iloc[0].idxmax()}. Keep one sample of each patient."
        )
    if matrix.index.has_duplicates:
        matrix = matrix.groupby(level=0).first()
    return matrix.dropna(how="all").sort_index(), problems


def gather_omics(
    sources: Sequence[TableSource],
    settings: OmicsSettings,
    patients: pd.Series,
    outcome_columns: Collection[str],
) -> tuple[pd.DataFrame, list[str]]:
    """Read the omics of `patients` from whichever tables hold them, and list the problems."""
    spelling, parts, problems = {patient.casefold(): patient for patient in patients}, [], []
    for source in sources:
        if names := matching(source.table.columns, settings.columns):
            ids = source.patients.str.casefold().map(spelling).fillna("")
            matrix, found = read_omics(source.table, ids, names, source.name, outcome_columns)
            parts.append(matrix)
            problems += found
    if not parts:
        columns = format_list((name for source in sources for name in source.table.columns), 12)
        return pd.DataFrame(), [f"omics.columns matches none of the columns, which are {columns}."]
    omics = pd.concat(parts, axis=1)
    if omics.empty:
        problems.append("No patient has omics. Check that the tables spell the ids alike.")
    if not problems and len(twice := omics.columns[omics.columns.duplicated()]):
        problems.append(f"Two tables both have the omics column {format_list(twice)}. Rename one.")
    return omics, problems
