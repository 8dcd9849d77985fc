"""Checking a study's cohort, before any heavy work."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from coverslip.cohort.assembly import NO_SLIDES
from coverslip.cohort.cohort import Cohort
from coverslip.core.errors import bulleted
from coverslip.pipeline.project import Project
from coverslip.pipeline.stages.check import check_cohort
from coverslip.pipeline.versioning.upgrade import guard_against_earlier_commits, upgrade


@dataclass(frozen=True, repr=False)
class CohortCheck:
    """What `check` found.

    Attributes:
        problems: Each thing that stops the study, with its fix.
        cohort: A row for each patient, slide or tile that can run, with its typed columns.
        left_out: The reason why each other patient cannot.
        report: The page that lists every check.
    """

    problems: list[str]
    cohort: pd.DataFrame
    left_out: Mapping[str, str]
    report: Path

    @property
    def passed(self) -> bool:
        """Whether the study can run."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if self.problems:
            return bulleted("The cohort cannot run:", self.problems)
        return (
            f"{self.cohort['patient'].nunique()} patients can run; {len(self.left_out)} are"
            f" left out."
        )


def check(study: str, project: Path | str = ".") -> CohortCheck:
    """List every problem of a study's cohort, as `coverslip check` does.

    Args:
        study: The name of a file in `pipelines/`.
        project: Any folder of the project.

    Raises:
        CoverslipError: The study file itself is invalid.

    Example:
        >>> check("er").problems  # doctest: +SKIP
        []
    """
    found = Project.find(project)
    upgrade(found.root, found.store(""))
    guard_against_earlier_commits(found.root)
    page = found.root / ".coverslip" / "checks" / f"{study}.html"
    validation = check_cohort(found, found.study(study), page)
    cohort = validation.cohort or Cohort(pd.DataFrame(columns=["patient"]), NO_SLIDES)
    return CohortCheck(validation.problems, cohort.units, cohort.left_out, page)
