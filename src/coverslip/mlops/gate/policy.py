"""A promotion policy: `registry/<study>/policy.yaml`."""

import re
from collections.abc import Iterable

from pydantic import Field

from coverslip.core.errors import CoverslipError
from coverslip.core.hashing import digest
from coverslip.core.settings import Settings


class Policy(Settings):
    """What a model must show before it goes live. Margins are in units of the primary metric."""

    format: int = Field(1, le=1)
    label: str = Field("", description="shown on every verdict")
    min_patients: int = Field(40, ge=1)
    min_events: int = Field(10, ge=1, description="patients with the rarest outcome")
    floors: dict[str, float] = Field({}, description="by metric, for the interval's lower bound")
    beat_baselines: tuple[str, ...] = Field((), description="hospital, clinical, linear")
    margin: float = Field(0.05, gt=0, description="how much worse than the champion is tolerable")
    within_hospitals: bool = Field(True, description="it must beat chance within hospitals too")
    allow_new_test_set: bool = False
    subgroups: tuple[str, ...] | None = Field(None, description="needed; default: the champion's")
    subgroup_margin: float = Field(0.05, ge=0)
    subgroup_min_events: int = Field(8, ge=2)
    max_calibration_error: float = Field(0.1, gt=0)
    tolerance: float = Field(0.005, gt=0, description="between logged and fresh scores")
    reviewers: tuple[str, ...] = Field((), description="one of whom must sign")

    def accepts(self, reviewer: str) -> bool:
        """Tell whether this person's sign-off counts."""
        return not self.reviewers or reviewer.casefold() in map(str.casefold, self.reviewers)

    @property
    def hash(self) -> str:
        return digest(self.to_json())[:12]


def policy_name(study: str, files: Iterable[str]) -> str:
    """Find a study's policy among the files below `registry/`; the usual name if it has none.

    A file that seems meant as one is never passed over, since the defaults would then apply.
    """
    usual, name = f"{study}/policy.yaml", re.escape(study)
    meant = rf"({name}/)?polic(y|ies)(\.(ya?ml|txt|json))*|{name}([._-]policy)?\.ya?ml"
    found = [file for file in files if re.fullmatch(meant, file, re.IGNORECASE)]
    if found in ([], [usual], [f"{study}/policy.yml"]):
        return [*found, usual][0]
    raise CoverslipError(
        f"A study's one policy is registry/{usual}, and there is"
        f" {' and '.join(f'registry/{file}' for file in found)}. Rename or remove what is not that."
    )
