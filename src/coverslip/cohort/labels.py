"""Comparing class names and other labels, however they are spelt."""

import unicodedata
from collections.abc import Sequence


def canonical(value: str) -> str:
    """Normalise a label for comparing: no case or full-width forms, and 1.0 the same as 1."""
    value = unicodedata.normalize("NFKC", value)
    whole, point, fraction = value.replace(",", ".").partition(".")
    if point and whole.lstrip("-").isdigit() and not fraction.strip("0"):
        return whole
    return value.strip().casefold()


def require_distinct(*lists: tuple[str, ...]) -> None:
    """Raise `ValueError` if a label is in two of the lists, or twice in one."""
    values = [canonical(value) for values in lists for value in values]
    if twice := [value for value in values if values.count(value) > 1]:
        raise ValueError(f"'{twice[0]}' is listed twice")


def classes_compatible(theirs: Sequence[str], ours: Sequence[str]) -> bool:
    """Tell whether two lists of classes can match: names may differ, but not change places."""
    theirs, ours = ([name.casefold() for name in names] for names in (theirs, ours))
    return len(theirs) == len(ours) and all(
        name == own or name not in ours for name, own in zip(theirs, ours, strict=True)
    )
