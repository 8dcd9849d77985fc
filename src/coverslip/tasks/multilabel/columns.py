"""The columns of many targets: each has its own label, probability and decision."""

from collections.abc import Iterable

LABEL, PROBABILITY, DECISION = "label_", "p_", "decision_"
POSITIVES = "positive_targets"


def labelled_targets(columns: Iterable[str]) -> list[str]:
    """Name the targets that have a column of labels, which are 0, 1 or missing."""
    return [name.removeprefix(LABEL) for name in columns if name.startswith(LABEL)]


def scored_targets(columns: Iterable[str]) -> list[str]:
    """Name the targets that have both labels and probabilities."""
    known = dict.fromkeys(columns)
    return [name for name in labelled_targets(known) if PROBABILITY + name in known]
