"""What methods that predict a class have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

from coverslip.cohort.settings import ClassOutcome
from coverslip.methods.contract import Method, S

if TYPE_CHECKING:
    from coverslip.methods.task import Task


class Classifier(Method[S]):
    """A method whose outcome is a class, judged by AUC."""

    outcome_type = ClassOutcome
    primary_metric = "auc"

    def task(self, outcome: ClassOutcome) -> Task:
        from coverslip.methods.classification import Classification

        return Classification(outcome.classes)
