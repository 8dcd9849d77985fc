"""The report's account of which candidate won."""

from collections.abc import Iterator, Sequence

from coverslip.contract.trained_model import TrainedModel
from coverslip.reports.sections import Section


def candidate_sections(
    model: TrainedModel, part: str, targets: Sequence[str] = ("",)
) -> Iterator[Section]:
    """Show each candidate's share of the blend in `part`. `targets` names its targets, in order."""
    yield from ()
