"""Ids that have been column names in R, which turns `TCGA-A1-A0SB` into `TCGA.A1.A0SB`."""

import re
from collections.abc import Iterable

import pandas as pd


def _r_name(name: str) -> str:
    """Spell a name as R's `make.names` does, in lower case."""
    valid_start = re.match(r"[^\W\d_]|\.(?!\d)", name)
    return (("" if valid_start else "X") + re.sub(r"[^\w.]", ".", name)).casefold()


def originals(name: str) -> list[str]:
    """List a column's name, and then what it may have been before R changed it."""
    bare = re.sub(r"^X(?=\d)", "", name)
    return [name, name.replace(".", "-"), bare, bare.replace(".", "-")]


def respelt(ids: pd.Series, known: Iterable[str]) -> pd.Series:
    """Replace each id that is not `known` by the known one that R turns into it, or it into.

    An id is left alone if it could be several, or if `ids` has the known spelling too.
    """
    ours = {name.casefold(): name for name in ids.unique() if name}
    theirs = {name.casefold(): name for name in known if name}
    alike = dict[str, tuple[list[str], list[str]]]()
    for side, names in enumerate((ours, theirs)):
        for name in names:
            alike.setdefault(_r_name(name), ([], []))[side].append(name)
    spelling = {
        own[0]: theirs[other[0]]
        for r_name, (own, other) in alike.items()
        if len(own) == len(other) == 1 and own != other and r_name in (*own, *other)
    }
    return ids.map(lambda name: spelling.get(name.casefold(), name)) if spelling else ids
