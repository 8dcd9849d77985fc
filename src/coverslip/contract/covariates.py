"""The table columns that a predictor reads, and whether new values are like those of training."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from coverslip.cohort.columns import CLINICAL
from coverslip.cohort.omics import ENOUGH_OMICS, match_case
from coverslip.contract.case import Case
from coverslip.contract.coding import Coding, implausible
from coverslip.core.errors import CoverslipError, format_list
from coverslip.slides.source import SlideError
from coverslip.stats.omics_scale import OmicsScale

_FEWEST_OFF_SCALE = 5


def _off_scale(kinds: list[str]) -> str:
    return (
        f"the {' and '.join(kinds)} values are on another scale than the training patients';"
        " normalise them in the same way"
    )


@dataclass(frozen=True)
class Covariates:
    """The columns that `predict --table` reads for a predictor, and tests before it scores.

    Attributes:
        coding: The clinical columns that it learnt from, as `fit_coding` summarised them.
        other_columns: Clinical columns that it reads and did not learn from.
        genes: The omics columns that it learnt from.
        scale: Their quantiles in training.
    """

    coding: Coding = field(default_factory=dict)
    other_columns: Sequence[str] = ()
    genes: Sequence[str] = ()
    scale: OmicsScale | None = None

    @property
    def clinical(self) -> list[str]:
        """The names of all its clinical columns."""
        return [*(key.removeprefix(CLINICAL) for key in self.coding), *self.other_columns]

    @cached_property
    def _gene_index(self) -> pd.Index:
        return pd.Index(self.genes)

    def omics_of(self, case: Case) -> np.ndarray:
        """Give a case's omics (1, genes) in the order of `genes`, with NaN for any it lacks."""
        given = pd.Series(dtype="f4") if case.omics is None else case.omics
        try:
            return given.reindex(self._gene_index).to_numpy("f4")[None]
        except (ValueError, TypeError) as error:
            raise SlideError(f"omics must be numbers ({error}).") from None

    def doubts(self, case: Case) -> list[str]:
        """Describe each of a case's values that is unlike the training patients'."""
        found = implausible(case.clinical, self.coding)
        if self.scale and np.isfinite(omics := self.omics_of(case)).mean() >= ENOUGH_OMICS:
            return [_off_scale(kinds) for kinds in self.scale.off_scale(omics) if kinds] + found
        return found

    def require_scale(self, omics: pd.DataFrame) -> None:
        """Refuse a table in which so many patients are off scale that the rest pass by chance."""
        if self.scale:
            values = match_case(omics, self.genes).reindex(columns=self._gene_index)
            kinds = [own for own in self.scale.off_scale(values.to_numpy("f4")) if own]
            if len(kinds) >= max(_FEWEST_OFF_SCALE, len(omics) / 5):
                why = _off_scale(max(kinds, key=len))
                raise CoverslipError(f"For {len(kinds)} of {len(omics)} patients, {why}.")

    def require_genes(self, omics: pd.DataFrame) -> None:
        """Refuse a cohort that lacks too many of its omics columns."""
        absent = sorted(set(self.genes) - set(omics))
        if len(self.genes) - len(absent) < ENOUGH_OMICS * len(self.genes):
            raise CoverslipError(
                f"The cohort lacks {len(absent)} of the model's {len(self.genes)} omics"
                f" columns: {format_list(absent)}. It needs {ENOUGH_OMICS:.0%} of them."
            )
