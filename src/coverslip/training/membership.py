"""Which patients and files each of a model's folds was trained on.

Hashes of ids can be reversed by trying every record number, so this record is kept beside a model,
with the files that name patients anyway. The model holds only a hash of the whole record.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from coverslip.cohort.splits import TEST, Split
from coverslip.contract.dataset import Dataset
from coverslip.core.files import read_json, require_format, write_json
from coverslip.core.hashing import digest

FORMAT = 2
FILE = "seen.json"


def pseudonyms(patients: Iterable[str]) -> list[str]:
    """Hash patient ids. That is for comparing, and hides nothing."""
    return [digest(["patient", patient.casefold()])[:20] for patient in patients]


@dataclass(frozen=True)
class Membership:
    """The patients and files that a model was trained on.

    `folds` has the pseudonyms on each side of each fold, and `content` the hashes of the final
    model's training files. `salt` keeps even the whole list of ids from being guessed.
    """

    folds: Mapping[str, Mapping[str, list[str]]]
    content: list[str]
    salt: str = ""

    @classmethod
    def of(cls, data: Dataset, split: Split, reused: Sequence[Membership] = ()) -> Membership:
        """Record a split. The `reused` models' training patients count as the final model's."""
        folds = {
            name: {side: sorted(pseudonyms(ids)) for side, ids in vars(fold).items()}
            for name, fold in split.folds.items()
        }
        before = (other.folds[TEST]["train"] for other in reused)
        folds[TEST]["train"] = sorted(set(folds[TEST]["train"]).union(*before))
        content = {own for _, own in data.of(split.folds[TEST].train).contents()}
        content = content.union(*(other.content for other in reused))
        # From the data, so that the same study gives the same model wherever it is trained.
        return cls(folds, sorted(content), digest(["salt", data.unit_content.tolist()]))

    @property
    def hash(self) -> str:
        return digest(vars(self))

    def write(self, path: Path) -> None:
        write_json(path, {"format": FORMAT, **vars(self)})

    @classmethod
    def read(cls, path: Path) -> Membership:
        stored = read_json(path)
        require_format(stored.pop("format", 1), FORMAT, path)
        return cls(**stored)
