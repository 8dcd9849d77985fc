"""Errors that the user can mend. The command prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class CoverslipError(Exception):
    """Bad input or state; the message names the thing, the value and the fix."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists some."""
    by_case = {option.casefold(): option for option in known}
    if near := get_close_matches(word.casefold(), by_case, n=1):
        return f"Did you mean '{by_case[near[0]]}'?"
    return f"Known: {format_list(by_case.values(), 12)}."


def format_list(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) or "none") + rest


def bulleted(heading: str, problems: Iterable[str]) -> str:
    """A heading with a problem on each line below it."""
    return "\n  - ".join([heading, *problems])


def by_cause(messages: Iterable[str]) -> list[str]:
    """Messages of the form `name: cause`, with one line for the names that share a cause."""
    names: dict[str, list[str]] = {}
    for message in messages:
        name, colon, cause = message.partition(": ")
        names.setdefault(cause if colon else message, []).extend([name] if colon else [])
    return [f"{format_list(own)}: {cause}" if own else cause for cause, own in names.items()]


def first_of(lines: list[str], most: int = 20) -> list[str]:
    """As many lines as a terminal can show, and how many more there are."""
    return lines[:most] + [f"and {len(lines) - most} more"] * (len(lines) > most)
