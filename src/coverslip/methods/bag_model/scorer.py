"""Scoring a case with a trained bag model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coverslip.contract.case import Case
from coverslip.contract.covariates import Covariates
from coverslip.contract.overlay import Overlay, by_slide
from coverslip.contract.parts import Part
from coverslip.methods.bag_model.settings import BagModelSettings
from coverslip.methods.bag_model.targets import column_slices


@dataclass(frozen=True)
class BagScores:
    """What a bag model makes of one case.

    Attributes:
        outputs: For each target, a logit for each class or one value.
        means: Each slide's mean features, to test for out-of-distribution input.
        notes: What a reader should know of the outputs.
        flags: Why a person should check them.
    """

    outputs: list[np.ndarray]
    means: list[np.ndarray]
    notes: list[str]
    flags: list[str]


class BagScorer:
    """Runs a bag model's candidates over all of a patient's tiles, and blends them."""

    def __init__(self, part: Part, settings: BagModelSettings) -> None:
        self._part, self.covariates = part, Covariates()

    def _outputs(self, x: np.ndarray) -> list[np.ndarray]:
        columns = x @ self._part.arrays["weights"] + self._part.arrays["biases"]
        blends = self._part.info["blends"]
        slices = column_slices([basis for basis, _ in blends])
        return [columns[..., own] @ b + o for own, (b, o) in zip(slices, blends, strict=True)]

    def score(self, case: Case) -> BagScores:
        """Give each target's outputs."""
        means = [b.mean(axis=0, dtype=float) for b in case.bags(len(self._part.arrays["weights"]))]
        return BagScores(self._outputs(case.bag_mean()), means, [], [])

    def overlays(
        self, case: Case, shown: Callable[[np.ndarray], np.ndarray], target: int = 0
    ) -> list[Overlay]:
        """Draw one target's tile scores. `shown` maps rows of its outputs to values from 0 to 1."""
        tiles = self._outputs(np.concatenate(case.bags()))[target]
        return by_slide({"tile_score": shown(tiles)}, case.slides)
