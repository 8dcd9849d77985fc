"""Gating a study's model, and changing its champion."""

from functools import partial
from pathlib import Path

from coverslip.mlops.gate.verdict import Verdict
from coverslip.pipeline.project import Project
from coverslip.pipeline.promotion import gating
from coverslip.pipeline.registry import open_study_registry


def gate(study: str, version: str | int | None = None, project: Path | str = ".") -> Verdict:
    """Score a registered model afresh and judge it, as `coverslip gate` does. It promotes nothing.

    Args:
        study: The study's name.
        version: A number or a model hash; by default, the model of the last run.
        project: Any folder of the project.

    Example:
        >>> gate("er").headline  # doctest: +SKIP
        'er/1 passes the gate.'
    """
    with open_study_registry(Project.find(project), study) as models:
        return gating.gate(models, models.candidate(version))


def promote(
    study: str,
    version: str | int | None = None,
    reason: str = "passed the gate",
    propose: bool = False,
    project: Path | str = ".",
) -> Verdict | None:
    """Gate a model and make it the champion, as `coverslip promote` does. Commit `registry/` next.

    Args:
        study: The study's name.
        version: A number or a model hash; by default, the model of the last run.
        reason: Why, for the champion's history.
        propose: Change only `registry/`, for a pull request to carry.
        project: Any folder of the project.

    Returns:
        The verdict, or None if the model is the champion already.

    Raises:
        CoverslipError: The gate refused it.

    Example:
        >>> promote("er", reason="validated on the 2026 cohort").candidate  # doctest: +SKIP
        'er/1'
    """
    with open_study_registry(Project.find(project), study) as models:
        return models.champions.promote(
            models.candidate(version), partial(gating.judge, models), reason, propose
        )


def rollback(
    study: str, reason: str = "rolled back", propose: bool = False, project: Path | str = "."
) -> str:
    """Restore the previous champion, as `coverslip rollback` does, and return its version's name.

    Args:
        study: The study's name.
        reason: Why, for the champion's history.
        propose: Change only `registry/`, for a pull request to carry.
        project: Any folder of the project.

    Example:
        >>> rollback("er", reason="drift at one site")  # doctest: +SKIP
        'er/1'
    """
    with open_study_registry(Project.find(project), study) as models:
        return str(models.champions.rollback(reason, propose))
