"""The `outcome` section of a slide-label study: a class, a number or many targets."""

from typing import Any

from coverslip.core.errors import CoverslipError
from coverslip.tasks.classification.outcome import ClassOutcome, names_many_targets
from coverslip.tasks.multilabel.outcome import MultiLabelOutcome
from coverslip.tasks.regression.outcome import ContinuousOutcome


class PatientOutcome(ClassOutcome):
    """Reads a section as whichever of the three outcomes its keys describe."""

    @classmethod
    def parse(cls, given: Any, source: object, locate: Any = None) -> Any:
        many = names_many_targets(given) or not {"min_cases", "fdr"}.isdisjoint(given)
        if str(given.get("continuous", False)).casefold() in ("false", "no", "off", "0"):
            given = {key: value for key, value in given.items() if key != "continuous"}
        if many and not {"continuous", "cutoff"}.isdisjoint(given):
            raise CoverslipError(
                f"{source} names many targets, which must each hold two classes, such as 0 and 1."
                " For numbers, write a study for each column."
            )
        if "continuous" in given:
            if clashing := [
                key for key in ("classes", "cutoff", "merge", "ordered") if key in given
            ]:
                raise CoverslipError(
                    f"{source} has both continuous, to predict a number, and {clashing[0]}, to"
                    " predict a class. Remove one."
                )
            return ContinuousOutcome.parse(given, source)
        if not many and given.keys() == {"column"}:
            raise CoverslipError(
                f"{source} names only a column. Add its `classes` or, if it holds numbers,"
                " `continuous: true` or a `cutoff`."
            )
        return (MultiLabelOutcome if many else ClassOutcome).parse(given, source)
