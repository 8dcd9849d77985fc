"""Errors that the user can fix. The command prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class CoverslipError(Exception):
    """Bad input or state. The message names what is wrong, the value found and the fix.

    Example:
        >>> from coverslip import CoverslipError, Tiling
        >>> try:
        ...     Tiling.parse({"tile_pix": 224}, "tiling")
        ... except CoverslipError as error:
        ...     print(error)
        tiling is invalid:
          - unknown key 'tile_pix'. Did you mean 'tile_px'?
    """


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known word, or else lists some."""
    by_case = {option.casefold(): option for option in known}
    if near := get_close_matches(word.casefold(), by_case, n=1):
        return f"Did you mean '{by_case[near[0]]}'?"
    return f"Known: {format_list(by_case.values(), 12)}."


def format_list(items: Iterable[object], most: int = 8) -> str:
    """Join the first `most` items with commas, and say how many more there are."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) or "none") + rest


def bulleted(heading: str, problems: Iterable[str]) -> str:
    """Format a heading with a bullet for each problem below it."""
    return "\n  - ".join([heading, *problems])


def by_cause(messages: Iterable[str]) -> list[str]:
    """Merge `name: cause` messages that have the same cause into one line each."""
    names: dict[str, list[str]] = {}
    for message in messages:
        name, colon, cause = message.partition(": ")
        names.setdefault(cause if colon else message, []).extend([name] if colon else [])
    return [f"{format_list(own)}: {cause}" if own else cause for cause, own in names.items()]


def first_of(lines: list[str], most: int = 20) -> list[str]:
    """Keep the first `most` lines, to fit a terminal, and say how many more there are."""
    shown = lines[:most]
    if len(lines) > most:
        shown.append(f"and {len(lines) - most} more")
    return shown
