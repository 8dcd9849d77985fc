"""What methods that predict a class have in common."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from coverslip.cohort.outcomes import ClassOutcome
from coverslip.contract.method import Method, S
from coverslip.core.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

    from coverslip.contract.dataset import Dataset
    from coverslip.contract.task import Task
    from coverslip.reports.sections import Section
    from coverslip.training.saved_model import Model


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
        from coverslip.tasks.classification.task import Classification

        return Classification(outcome.classes)

    def analyse(self, model: Model, data: Dataset, table: pd.DataFrame) -> Iterable[Section]:
        from coverslip.methods.shared.referral_report import referral_sections

        return referral_sections(model, table, [*self.parts][-1])
