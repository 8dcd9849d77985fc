"""Importing cross-validation folds from CLAM or STAMP."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from coverslip.cohort.splits import TEST, Fold, Split
from coverslip.cohort.table import column, read_table
from coverslip.cohort.table_files import tidy
from coverslip.core.errors import CoverslipError, format_list


def _read_folds(folder: Path) -> dict[str, tuple[str, Mapping[str, Iterable[str]]]]:
    """Read each fold's source, for messages, and the ids in each of its sets."""
    stamp = folder / "splits.json" if folder.is_dir() else folder
    if stamp.suffix.lower() == ".json" and stamp.is_file():
        try:
            return {
                str(k): (
                    f"{stamp}, split {k}",
                    {s: [*map(str, own[f"{s}_patients"])] for s in ("train", "test")},
                )
                for k, own in enumerate(json.loads(stamp.read_bytes())["splits"])
            }
        except (ValueError, KeyError, TypeError) as error:
            raise CoverslipError(f"{stamp} is not a splits.json of STAMP's ({error!r}).") from None
    numbered = {
        int(match[1]): path
        for path in folder.glob("*")
        if (match := re.fullmatch(r"splits?_(\d+)\.csv", path.name, re.IGNORECASE))
    }
    found: dict[str, tuple[str, Mapping[str, Iterable[str]]]] = {}
    for number, path in sorted(numbered.items()):
        table = read_table(path, "train")
        sides = [side for side in ("train", "val", "test") if side in map(tidy, table.columns)]
        found[str(number)] = str(path), {side: column(table, side, path) for side in sides}
    return found


def _fold(path: str, ids: Mapping[str, Iterable[str]], patient_of: Mapping[str, str]) -> Fold:
    sides = {
        side: {patient_of[i] for i in map(str.casefold, own) if i in patient_of}
        for side, own in ids.items()
    }
    held = "test" if sides.get("test") else "val"
    held_out = sides.pop(held, set())
    train = set().union(*sides.values())
    if crossing := train & held_out:
        raise CoverslipError(
            f"{path}: these patients are both trained on and held out:"
            f" {format_list(sorted(crossing))}. Split by patient, not by slide."
        )
    if not held_out or not train:
        raise CoverslipError(f"{path}: its train or its {held} column matches no patient or slide.")
    return Fold(sorted(train), sorted(held_out))


def import_split(folder: Path, patient_of: Mapping[str, str]) -> Split:
    """Read CLAM's or STAMP's folds, whose ids `patient_of` maps, in lower case, to patients.

    The held-out patients are in `test`, or else in `val`.
    """
    folds = {name: _fold(*listed, patient_of) for name, listed in _read_folds(folder).items()}
    if not folds:
        raise CoverslipError(
            f"cohort.folds: {folder} has no splits.json, and no files named like splits_0.csv."
        )
    times = Counter(patient for fold in folds.values() for patient in fold.held_out)
    if twice := sorted(patient for patient, count in times.items() if count > 1):
        raise CoverslipError(
            f"{folder}: these patients are held out in more than one fold: {format_list(twice)}."
            " Use folds that do not overlap, or leave cohort.folds out."
        )
    everyone = sorted(set(times).union(*(fold.train for fold in folds.values())))
    description = f"{len(folds)} imported folds. There is no test set."
    if never := len(everyone) - len(times):
        description += f" {never} patients are only ever trained on."
    return Split(folds | {TEST: Fold(everyone, [])}, description)
