"""The `outcome` section of a key-features study: an event by some horizons, or two classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from coverslip.core.errors import CoverslipError
from coverslip.core.settings import Rising
from coverslip.tasks.classification.outcome import ClassOutcome
from coverslip.tasks.survival.outcome import SurvivalOutcome

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.cohort.adequacy import RequiredGroup
    from coverslip.contract.task import Task


class HorizonOutcome(SurvivalOutcome):
    """Whether the event has happened by each of some horizons. The last is the main one."""

    horizons_years: Rising = (1, 5)

    @classmethod
    def parse(cls, given: Any, source: object, locate: Any = None) -> Any:
        """Read a section that has `classes` or a `column` as a `ClassOutcome` instead."""
        if not {"classes", "column"} & set(given):
            return super().parse(given, source)
        outcome = ClassOutcome.parse(given, source)
        if (count := len(outcome.classes)) != 2:
            raise CoverslipError(f"{source} has {count} classes, and key-features takes two.")
        return outcome

    def task(self) -> Task:
        from coverslip.methods.key_features.task import AtHorizons

        return AtHorizons(self.horizons_years)

    def required_groups(self, units: pd.DataFrame) -> list[RequiredGroup]:
        from coverslip.cohort.adequacy import RequiredGroup
        from coverslip.methods.key_features.task import horizon_groups

        groups = horizon_groups(units, self.horizons_years[-1]).items()
        why = ", the last of outcome.horizons_years"
        return super().required_groups(units) + [RequiredGroup(k + why, who) for k, who in groups]
