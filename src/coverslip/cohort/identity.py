"""Which column names the patient, and signs that one patient is listed under several ids.

Such a patient can be trained on under one id and evaluated under the other, which makes a model of
noise look good.
"""

import re
from collections.abc import Iterator
from unicodedata import normalize

import pandas as pd

from coverslip.cohort.plausibility import Doubt, words_of
from coverslip.cohort.values import present
from coverslip.core.errors import format_list

SIMILAR_IDS = "similar_ids"
_PERSON = re.compile(r"patient|pat|pt|pid|subject|participant|person|donor|mrn|pseudonym|환자|患者")
_RECORD = re.compile(r"cases?|records?")  # one person may have several
_NUMBER = re.compile(r"id|ids|no|nr|num|number|code|barcode|identifier|uuid|key|번호|番号")
_FILLER = re.compile(r"bcr|submitter|medical|study|anon|anonymi[sz]ed|unique")
_NAME = re.compile(r"(full|sur)?name")
_FEWEST_PATIENTS = 9  # a column of fewer values is a category


def _consists_of(name: str, *kinds: re.Pattern[str]) -> bool:
    """Tell whether a name is made of these kinds of word alone, with or without gaps."""
    pattern = "|".join(kind.pattern for kind in kinds)
    return bool(re.fullmatch(f"({pattern})+", "".join(words_of(name))))


def names_a_person(name: str) -> bool:
    """Tell whether a column is named as a patient id: `MRN`, `Subject no`, not `patient_age`."""
    others = (_RECORD, _NUMBER, _FILLER)
    return _consists_of(name, _PERSON, *others) and not _consists_of(name, *others)


def names_a_record(name: str) -> bool:
    """Tell whether a column is named as a record id, like `case_id` or REDCap's `record_id`."""
    return _consists_of(name, _RECORD, _NUMBER, _FILLER) and not _consists_of(
        name, _NUMBER, _FILLER
    )


def names_an_id(name: str) -> bool:
    """Tell whether a column is named as an id of any kind."""
    numbered = any(map(_NUMBER.fullmatch, words_of(name)))
    return numbered or names_a_person(name) or names_a_record(name) or _holds_names(name)


def _holds_names(name: str) -> bool:
    return _consists_of(name, _NAME, _PERSON) and not _consists_of(name, _PERSON)


def joined_by(ids: pd.Series, other: pd.Series) -> list[list[str]]:
    """Group the `ids` that share a value of `other`, unless that has too few values to be ids."""
    both = pd.DataFrame({"id": ids, "other": present(other)}).dropna().drop_duplicates()
    shared = both[both.duplicated("other", keep=False)].groupby("other")["id"].agg(list)
    if both["other"].nunique() < max(_FEWEST_PATIENTS, both["id"].nunique() / 20):
        return []
    return shared.tolist()


def column_doubts(table: pd.DataFrame, ids: pd.Series, sites: pd.Series | None) -> Iterator[Doubt]:
    """Flag each other id column in which several of the study's patients are one person."""
    for position, name in enumerate(table.columns):
        mistaken = not names_a_person(str(ids.name)) and (
            names_a_record(name) or _holds_names(name)
        )
        if name != ids.name and (mistaken or names_a_person(name)):
            other = present(table.iloc[:, position].astype(object))
            # Two hospitals may use the same numbers.
            other = other if sites is None else other + " at " + sites.fillna("")
            if joined := joined_by(present(ids), other.fillna("")):
                yield Doubt(
                    name,
                    f"{format_list(joined[0], 4)} are different patients by {ids.name}, and one by"
                    f" {name}; so are {len(joined) - 1} more sets. "
                    "Give cohort.patient a column with one value for each person.",
                )


def _normalised_id(patient: str) -> tuple[str, ...]:
    """Strip an id of its letter case, Unicode form, separators and leading zeros."""
    text = re.sub(r"\.0+$", "", normalize("NFKC", patient).casefold())
    return tuple(run.lstrip("0") or "0" for run in re.findall(r"\d+|[^\W\d_]+", text)) or (text,)


def similar_ids(units: pd.DataFrame) -> tuple[list[Doubt], list[list[str]]]:
    """Find ids like `007` and `7`. Return doubts, and the sets whose rows tell them apart."""
    doubts, distinct = [], []
    traits = [n for n in units if n in ("label", "site", "event") or n.startswith("clinical:")]
    patients = units.drop_duplicates("patient")
    normalised = patients["patient"].map(_normalised_id)
    for _, rows in patients[normalised.duplicated(keep=False)].groupby(normalised):
        ids = rows["patient"].tolist()
        one_text = len({normalize("NFKC", name).casefold() for name in ids}) < len(ids)
        if one_text:
            problem = f"{' and '.join(map(ascii, ids))} are one id in two Unicode forms. Use one."
            doubts.append(Doubt(SIMILAR_IDS, problem))
        elif (rows[traits].nunique() == len(rows)).sum() >= 2:
            distinct.append(ids)
        else:
            problem = f"{' and '.join(map(repr, ids))} may be one patient. Give them one id."
            doubts.append(Doubt(SIMILAR_IDS, problem))
    return doubts, distinct
