"""Simulated cohorts with known truth."""

from importlib import import_module
from pathlib import Path

from coverslip.core.errors import CoverslipError, suggest

# Each demo study's simulator, and its number of patients.
COHORTS = {
    "demo": ("cohort", 140),
    "pdl1": ("ihc", 66),
    "survival": ("omics", 150),
    "nodes": ("nodes", 66),
    "receptor": ("breast", 150),
    "prostate": ("prostate", 300),
}


def simulate(
    folder: Path, cohort: str = "demo", patients: int | None = None, seed: int = 1
) -> None:
    """Write a cohort's slides, labels and `clinical.csv`, unless that table is there."""
    from coverslip.demo.writing import write_cohort

    if cohort not in COHORTS:
        raise CoverslipError(f"There is no cohort '{cohort}'. {suggest(cohort, COHORTS)}")
    module, usual = COHORTS[cohort]
    write_cohort(folder, import_module(f"{__name__}.{module}").patient, patients or usual, seed)
