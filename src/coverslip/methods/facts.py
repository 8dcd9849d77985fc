"""A table that comes with new slides: whose they are, and the columns that a model reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from coverslip.cohort.assembly import match_rows
from coverslip.cohort.cells import present
from coverslip.cohort.columns import CLINICAL
from coverslip.cohort.omics import read_omics, respelt
from coverslip.cohort.sources import Source
from coverslip.cohort.table import column, read_table
from coverslip.core.errors import CoverslipError, bulleted, some
from coverslip.methods.model import Model


@dataclass(frozen=True)
class Facts:
    """`owners` gives each slide's patient, `values` each patient's columns by name, and `absent`
    each patient's listed slides that have no file. `of_slides` has the columns of each slide."""

    owners: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    absent: Mapping[str, Sequence[str]] = field(default_factory=dict)
    of_slides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def _values(source: Source, wanted: Sequence[str]) -> dict[str, dict[str, Any]]:
    names = [name for name in wanted if not name.startswith(CLINICAL)]
    omics, problems = read_omics(respelt(source.table, names), source.patients, names, source.name)
    if problems:
        raise CoverslipError(bulleted("The table cannot be used:", problems))
    patients = pd.Series(source.patients[source.patients != ""].unique())
    values: dict[str, dict[str, Any]] = {patient: {} for patient in patients}
    for patient, row in zip(omics.index, omics.to_numpy(), strict=True):
        values[patient] = dict(zip(omics.columns, row.tolist(), strict=True))
    for name in set(wanted) - set(names):
        if source.has(name.removeprefix(CLINICAL)):
            text, _ = source.by_patient(name.removeprefix(CLINICAL), patients)
            for patient, value in zip(patients, present(text), strict=True):
                values[patient][name] = value
    if wanted and not any(values.values()):
        raise CoverslipError(
            f"{source.name} has none of the model's columns, such as {some(wanted, 3)}."
        )
    return values


def read_facts(model: Model, path: Path, slide_ids: Sequence[str], pattern: str | None) -> Facts:
    """Read a table whose id columns are named as in the model's own study."""
    named = model.manifest.get("id_columns") or {}
    patient, slide = named.get("patient") or "patient", named.get("slide") or "slide"
    source = Source(read_table(path, patient), path.name, patient)
    rows = pd.DataFrame({"patient": source.patients})
    if source.has(slide):
        rows["slide"] = column(source.table, slide, path.name)
    rows = rows[rows["patient"] != ""].reset_index(drop=True)
    positions = match_rows(rows, pd.Series(slide_ids, dtype=object), pattern)
    if strays := [name for name, at in zip(slide_ids, positions, strict=True) if not at >= 0]:
        raise CoverslipError(
            f"{path.name} does not give one patient for {some(strays)}. List each slide once, in a"
            f" column '{slide}', or give --patient-from-slide."
        )
    absent = {}
    if "slide" in rows:
        found = rows["slide"].isin(rows["slide"].iloc[positions.astype(int)]) | (
            rows["slide"] == ""
        )
        absent = rows[~found].groupby("patient")["slide"].agg(list).to_dict()
    owners = dict(zip(slide_ids, rows["patient"].iloc[positions.astype(int)], strict=True))
    if model.method.unit == "slide" and "slide" in rows:  # one patient's slides may differ
        values = _values(Source(source.table, path.name, slide), model.predictor().columns)
        listed = zip(slide_ids, rows["slide"].iloc[positions.astype(int)], strict=True)
        return Facts(owners, {}, absent, {name: values.get(own, {}) for name, own in listed})
    values = _values(source, model.predictor().columns)
    return Facts(owners, values, absent, {name: values[own] for name, own in owners.items()})
