"""Tasks on TCGA's bags. No cohort is in both sets: models are developed on one, and scored on the
other."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

Labels = Callable[[Path, str], pd.Series]  # by patient: 0 or 1, or a number


@cache
def _table(path: Path, patient: str) -> pd.DataFrame:
    if path.suffix == ".xlsx":
        table = pd.read_excel(path)
    else:
        table = pd.read_csv(path, sep="," if ".csv" in path.suffixes else "\t", low_memory=False)
    return table.drop_duplicates(patient).set_index(patient)


def _two_classes(values: pd.Series, first: str, second: str) -> pd.Series:
    text = values.astype(str)
    return text.str.fullmatch(second)[text.str.fullmatch(f"{first}|{second}")].astype(float)


def _clinical(file: str, patient: str, column: str, first: str, second: str) -> Labels:
    return lambda tcga, _: _two_classes(
        _table(tcga / "clinical" / file, patient)[column], first, second
    )


def _cdr(column: str, first: str, second: str) -> Labels:
    return _clinical(CDR, BARCODE, column, first, second)


def _biotab(cohort: str, column: str, first: str, second: str) -> Labels:
    file = f"nationwidechildrens.org_clinical_patient_{cohort}.txt"
    return _clinical(file, BARCODE, column, first, second)


def _mutation(gene: str) -> Labels:
    return lambda tcga, cohort: _table(tcga / f"omics/{cohort}.csv.zip", "case_id")[f"{gene}_mut"]


def _age(tcga: Path, _: str) -> pd.Series:
    return _table(tcga / "clinical" / CDR, BARCODE)["age_at_initial_pathologic_diagnosis"].dropna()


CDR, BARCODE = "TCGA-CDR-SupplementalTableS1.xlsx", "bcr_patient_barcode"
_GRADE = _cdr("histological_grade", "G[12]", "G[34]")
_STAGE = _cdr("ajcc_pathologic_tumor_stage", "Stage II?[ABC]?", "Stage (?:III|IV)[ABC]?")

# The first word of a task's name is its cohort.
PANEL: dict[str, Labels] = {
    "brca ER": _biotab("brca", "er_status_by_ihc", "Negative", "Positive"),
    "brca PR": _biotab("brca", "pr_status_by_ihc", "Negative", "Positive"),
    "brca grade": _clinical("tcga_brca_complete.csv", "patient", "Grade", r"[12]\.0", r"3\.0"),
    "brca lobular": _cdr("histological_type", "Infiltrating Ductal.*", "Infiltrating Lobular.*"),
    "brca TP53": _mutation("TP53"),
    "brca age": _age,
    "coadread mucinous": _cdr("histological_type", r"\w+ Adenocarcinoma", ".*Mucinous.*"),
    "coadread TP53": _mutation("TP53"),
    "kirc grade": _GRADE,
    "kirc stage": _STAGE,
    "kirc PBRM1": _mutation("PBRM1"),
    "prad Gleason": _biotab("prad", "gleason_score", "[67]", "8|9|10"),
}
DEVELOPMENT: dict[str, Labels] = {
    "blca stage": _STAGE,
    "blca TP53": _mutation("TP53"),
    "blca FGFR3": _mutation("FGFR3"),
    "gbmlgg grade": _cdr("histological_grade", "G2", "G3"),
    "gbmlgg subtype": _cdr("histological_type", "Astrocytoma", "Oligodendroglioma"),
    "gbmlgg IDH1": _mutation("IDH1"),
    "gbmlgg ATRX": _mutation("ATRX"),
    "gbmlgg CIC": _mutation("CIC"),
    "gbmlgg age": _age,
    "hnsc grade": _GRADE,
    "hnsc stage": _STAGE,
    "hnsc TP53": _mutation("TP53"),
    "luad TP53": _mutation("TP53"),
    "luad EGFR": _mutation("EGFR"),
    "luad age": _age,
    "stad grade": _GRADE,
    "stad diffuse": _cdr("histological_type", ".*Intestinal.*", ".*(?:Diffuse|Signet).*"),
    "stad TP53": _mutation("TP53"),
}


@cache
def bags_of(folder: Path) -> dict[str, np.ndarray]:
    """Each patient's tiles, from all of their slides."""
    slides: dict[str, list[np.ndarray]] = {}
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as file:
            slides.setdefault(path.name[:12], []).append(file["features"][:])
    return {patient: np.concatenate(own) for patient, own in slides.items()}


def load_task(data: Path, name: str) -> tuple[list[np.ndarray], np.ndarray]:
    """The bags and the labels of the patients who have both."""
    cohort = name.split()[0]
    bags = bags_of(data / "tcga/features" / cohort)
    labels = (PANEL | DEVELOPMENT)[name](data / "tcga", cohort)
    labels = labels[labels.index.isin(bags)].sort_index()
    return [bags[patient] for patient in labels.index], labels.to_numpy(float)
