"""What methods that predict a class have in common."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from coverslip.cohort.outcomes import ClassOutcome
from coverslip.core.settings import Settings
from coverslip.methods.contract import Method, S

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.methods.dataset import Dataset
    from coverslip.methods.model import Model
    from coverslip.methods.task import Task
    from coverslip.reports.sections import Section


class ReferralSettings(Settings):
    """When one of two classes is called, and when the patient is referred instead."""

    rule: Literal["precision", "paper", "none"] = "precision"
    precision: float = Field(0.9, gt=0.5, lt=1, description="for its lower bound in validation")
    min_coverage: float = Field(0.1, ge=0, lt=1, description="of the paper's rule")


class Classifier(Method[S]):
    """A method whose outcome is a class, judged by AUC."""

    outcome_type = ClassOutcome
    primary_metric = "auc"

    def task(self, outcome: ClassOutcome) -> Task:
        from coverslip.methods.classification import Classification

        return Classification(outcome.classes)

    def analyse(self, model: Model, data: Dataset, table: pd.DataFrame) -> Iterable[Section]:
        from coverslip.methods.referral_analysis import referral_sections

        return referral_sections(model, table, [*self.parts][-1])
