"""Someone else's folds, used as they are."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from coverslip.cohort.splits import TEST, Fold, Split
from coverslip.cohort.table import column, read_table, tidy
from coverslip.core.errors import CoverslipError, some


def _read_fold(path: Path, patient_of: Mapping[str, str]) -> Fold:
    table = read_table(path, "train")
    sides = {
        side: {patient_of[i] for i in column(table, side, path).str.casefold() if i in patient_of}
        for side in ("train", "val", "test")
        if side in map(tidy, table.columns)
    }
    held = "test" if sides.get("test") else "val"
    held_out = sides.pop(held, set())
    train = set().union(*sides.values())
    if crossing := train & held_out:
        raise CoverslipError(
            f"{path}: these patients are both trained on and held out: {some(sorted(crossing))}."
            " Split by patient, not by slide."
        )
    if not held_out or not train:
        raise CoverslipError(f"{path}: its train or its {held} column matches no patient or slide.")
    return Fold(sorted(train), sorted(held_out))


def import_split(folder: Path, patient_of: Mapping[str, str]) -> Split:
    """Read `splits_<k>.csv` files, whose ids `patient_of` maps, in lower case, to patients.

    The held-out patients are in `test`, or else in `val`.
    """
    numbered = {
        int(match[1]): path
        for path in folder.glob("*")
        if (match := re.fullmatch(r"splits?_(\d+)\.csv", path.name, re.IGNORECASE))
    }
    if not numbered:
        raise CoverslipError(f"cohort.folds: {folder} has no files named like splits_0.csv.")
    folds = {str(number): _read_fold(numbered[number], patient_of) for number in sorted(numbered)}
    times = Counter(patient for fold in folds.values() for patient in fold.held_out)
    if twice := sorted(patient for patient, count in times.items() if count > 1):
        raise CoverslipError(
            f"{folder}: these patients are held out in more than one fold: {some(twice)}."
            " Use folds that do not overlap, or leave cohort.folds out."
        )
    everyone = sorted(set(times).union(*(fold.train for fold in folds.values())))
    description = f"{len(folds)} imported folds. There is no test set."
    if never := len(everyone) - len(times):
        description += f" {never} patients are only ever trained on."
    return Split(folds | {TEST: Fold(everyone, [])}, description)
