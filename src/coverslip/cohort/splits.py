"""Splitting patients into folds and a locked test set."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from coverslip.cohort.labels import canonical
from coverslip.cohort.settings import SplitSettings
from coverslip.core.errors import CoverslipError, suggest
from coverslip.core.hashing import digest

TEST = "test"
EVENT, CENSORED = "Event", "Censored"
# A fifth of these is enough to pass the gate's default sample size.
_ENOUGH_PATIENTS, _ENOUGH_OF_EACH = 300, 80
_TEST_FRACTION = 0.2


@dataclass(frozen=True)
class Fold:
    """The patients that one model is trained on, and those held out from it."""

    train: list[str]
    held_out: list[str]


@dataclass(frozen=True)
class Split:
    """Folds by name. The one called `test` gives the final model, and may hold out nobody."""

    folds: dict[str, Fold] = field(default_factory=dict)
    description: str = ""

    @property
    def test_set(self) -> list[str]:
        return self.folds[TEST].held_out

    def among(self, patients: Collection[str]) -> Split:
        """Restrict the split to `patients`."""
        keep = set(patients)
        return Split(
            {
                name: Fold(*([p for p in side if p in keep] for side in (f.train, f.held_out)))
                for name, f in self.folds.items()
            },
            self.description,
        )

    def only_training(self, patients: Collection[str]) -> Split:
        """Put `patients` in every training set, and in no held-out set."""
        added = set(patients)
        folds = {
            name: Fold(sorted(added | set(f.train)), [p for p in f.held_out if p not in added])
            for name, f in self.folds.items()
        }
        return Split(folds, self.description)


def strata(units: pd.DataFrame) -> pd.Series:
    """Return what folds are stratified by: the class, the score's range, or the event status."""
    for name in ("label", "reference_group"):
        if name in units:
            return units[name].fillna("Only annotated").astype(str)
    if "event" in units:
        return units["event"].map({True: EVENT, False: CENSORED})
    return pd.Series("Annotated", units.index)


def assign_folds(groups: pd.Series, classes: pd.Series, folds: int, seed: int) -> np.ndarray:
    """Assign each row to a fold, stratified by class and with each group kept in one fold."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    if min(groups.nunique(), classes.value_counts().max()) < folds:
        raise CoverslipError(
            f"{groups.nunique()} values of {groups.name} cannot fill {folds} folds with each class."
            " Lower split.folds, or add data."
        )
    splitter = StratifiedKFold if groups.is_unique else StratifiedGroupKFold
    numbers = np.empty(len(groups), int)
    with warnings.catch_warnings(action="ignore"):  # thin classes are reported by the check
        pairs = splitter(folds, shuffle=True, random_state=seed).split(numbers, classes, groups)
        for number, (_, rows) in enumerate(pairs):
            numbers[rows] = number
    return numbers


def is_sealed(patient: str, salt: str, fraction: float) -> bool:
    """Tell whether a patient is in the test set. Only the id decides, so new data moves nobody."""
    return int(digest([salt, patient.casefold()]), 16) / 16**32 < fraction


def _test_patients(
    units: pd.DataFrame, settings: SplitSettings, sealed_before: bool
) -> tuple[set[str], str]:
    if settings.test_sites:
        sites = units["site"].map(canonical)
        for site in settings.test_sites:
            if canonical(site) not in set(sites):
                raise CoverslipError(
                    f"split.test_sites: no patient is from '{site}'. {suggest(site, units['site'])}"
                )
        chosen = sites.isin([canonical(site) for site in settings.test_sites])
        return set(units["patient"][chosen]), f"everyone from {', '.join(settings.test_sites)}"
    fraction = settings.test_fraction
    if fraction is None:
        rarest = units["patient"].groupby(strata(units)).nunique().min()
        large = units["patient"].nunique() >= _ENOUGH_PATIENTS and rarest >= _ENOUGH_OF_EACH
        fraction = _TEST_FRACTION if (large or sealed_before) and settings.by == "patient" else 0
    drawn = {patient for patient in units["patient"] if is_sealed(patient, settings.salt, fraction)}
    return drawn, f"about {fraction:.0%} of patients, drawn by a salted hash of the id"


def draw_split(
    units: pd.DataFrame,
    settings: SplitSettings,
    given_test: set[str] | None = None,
    sealed_before: bool = False,
) -> Split:
    """Draw a test set, then split the other patients into folds.

    With `sealed_before`, a cohort that has shrunk below the size for a test set keeps its own.
    """
    if settings.by == "site" or settings.test_sites:
        if "site" not in units:
            raise CoverslipError("A split by hospital needs cohort.site, the hospital's column.")
        if len(unknown := units["patient"][units["site"].isna()]):
            raise CoverslipError(
                f"A split by hospital needs everyone's hospital; {len(unknown)} patients have none,"
                f" such as '{unknown.iloc[0]}'."
            )
    if given_test:
        test, how = given_test, "the study's own"
    else:
        test, how = _test_patients(units, settings, sealed_before)
    rest = units[~units["patient"].isin(test)].sort_values("patient", kind="stable")
    if not settings.folds and not test:
        raise CoverslipError("With split.folds 0 and no test set, nothing is held out. Set either.")
    folds, sentences = {}, []
    if settings.folds:
        numbers = assign_folds(rest[settings.by], strata(rest), settings.folds, settings.seed)
        for number in range(settings.folds):
            sides = (rest["patient"][(numbers == number) == held] for held in (False, True))
            folds[str(number)] = Fold(*(sorted(set(side)) for side in sides))
        whole = "hospital" if settings.by == "site" else "patient"
        sentences.append(f"{settings.folds} stratified folds, each {whole} in one.")
    folds[TEST] = Fold(sorted(set(rest["patient"])), sorted(test))
    sentences.append(f"The sealed test set is {how}." if test else "There is no test set.")
    return Split(folds, " ".join(sentences))
