"""Scoring a case with a trained bag model."""

from dataclasses import dataclass

import numpy as np

from coverslip.contract.case import Case
from coverslip.contract.coding import encode, unusable
from coverslip.contract.covariates import Covariates
from coverslip.contract.parts import Part
from coverslip.methods.bag_model.blend import Blend, blended
from coverslip.methods.bag_model.candidates import Candidate, Linear, TileOutputs, load_candidate
from coverslip.methods.bag_model.format_1 import PooledEnsemble
from coverslip.methods.bag_model.settings import CLINICAL, BagModelSettings
from coverslip.methods.bag_model.targets import column_slices


@dataclass(frozen=True)
class BagScores:
    """What a bag model makes of one case.

    Attributes:
        outputs: For each target, a logit for each class or one value.
        means: Each slide's mean features, to test for out-of-distribution input.
        lacking: A sentence on each clinical value that could not be used.
    """

    outputs: list[np.ndarray]
    means: list[np.ndarray]
    lacking: list[str]


class BagScorer:
    """Runs a bag model's candidates over all of a patient's tiles, and blends them."""

    def __init__(self, part: Part, settings: BagModelSettings) -> None:
        self._width, self.covariates = part.info["width"], Covariates(part.info.get(CLINICAL, {}))
        self._clinical = Linear.named(CLINICAL, part.arrays) if self.covariates.coding else None
        self._candidates: dict[str, Candidate]
        if "blends" in part.info:
            self._blends = [Blend(**blend) for blend in part.info["blends"]]
            columns = sum(len(blend.basis) for blend in self._blends)
            self._candidates = {
                name: load_candidate(name, part.arrays, columns, settings)
                for name in self._blends[0].weights
                if name != CLINICAL
            }
        else:
            self._blends = [Blend(np.eye(part.arrays["head"].shape[-1]), {"pooled": 1}, 0)]
            self._candidates = {"pooled": PooledEnsemble(part.arrays, str(settings.pooling))}

    def outputs(self, bag: np.ndarray, clinical: np.ndarray | None = None) -> list[np.ndarray]:
        """Give each target's outputs for one bag and, if the model reads them, coded variables."""
        columns = {name: candidate.outputs(bag) for name, candidate in self._candidates.items()}
        if self._clinical:
            assert clinical is not None
            columns[CLINICAL] = self._clinical(clinical)
        return blended(self._blends, columns)

    def score(self, case: Case) -> BagScores:
        """Give each target's outputs. A clinical value that is not known counts as average."""
        bags, coding = case.bags(self._width), self.covariates.coding
        outputs = self.outputs(np.concatenate(bags), encode(case.clinical, coding))
        unknown = unusable(case.clinical, coding).values()
        lacking = [f"{why}, and counts as average" for why in unknown]
        return BagScores(outputs, [bag.mean(axis=0, dtype=float) for bag in bags], lacking)

    def tile_outputs(self, bag: np.ndarray, target: int = 0) -> TileOutputs:
        """Blend the candidates' tile outputs for one target, with average clinical values."""
        own = column_slices([blend.basis for blend in self._blends])[target]
        found = {name: each.tile_outputs(bag, own) for name, each in self._candidates.items()}
        columns = {name: tiles.outputs for name, tiles in found.items()}
        outputs = self._blends[target]({CLINICAL: np.zeros(1), **columns})
        attention = (tiles.attention for tiles in found.values() if tiles.attention is not None)
        return TileOutputs(outputs, next(attention, None))
