"""The `outcome` section of a pdl1-tps study."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from coverslip.cohort.ranges import group_of
from coverslip.contract.outcome import Outcome
from coverslip.core.settings import Rising

if TYPE_CHECKING:
    from coverslip.cohort.columns import ColumnParser
    from coverslip.contract.task import Task


def _read_score(parser: ColumnParser, key: str, name: str, cutoffs: tuple[float, ...]) -> None:
    """Read a column of scores, accepting `60%`, and `<1` for one below the first cut-off."""
    from coverslip.cohort.plausibility import fraction_doubts

    text = parser.text(name).str.replace(r"\s*%$", "", regex=True)
    text = text.mask(text.str.replace(" ", "") == f"<{cutoffs[0]:g}", "0")
    values = parser.number(name, 0, 300, text)
    if cutoffs[-1] >= 1:
        parser.parsed.doubts += fraction_doubts(name, values[~parser.text(name).str.endswith("%")])
    parser.keep(key, name, values)
    groups = values.map(lambda value: group_of(value, cutoffs), na_action="ignore")
    parser.parsed.rows[f"{key}_group"] = groups


class ScoreOutcome(Outcome):
    """A pathologist's score of a slide, such as TPS, and optionally a combined score."""

    required = ("reference",)

    column: str
    cutoffs: Rising = (1, 50)
    combined: str | None = Field(None, description="the column of CPS")
    combined_cutoffs: Rising = (1,)

    def read(self, parser: ColumnParser) -> None:
        _read_score(parser, "reference", self.column, self.cutoffs)
        if self.combined:
            _read_score(parser, "reference_combined", self.combined, self.combined_cutoffs)

    def task(self) -> Task:
        from coverslip.methods.pdl1_tps.task import ScoreAgreement

        return ScoreAgreement(self.cutoffs, self.combined_cutoffs)
