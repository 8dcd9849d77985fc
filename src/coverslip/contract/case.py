"""The inputs of one prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import shapely

from coverslip.contract.slide_input import SlideInput
from coverslip.features.bags import require_width


@dataclass(frozen=True)
class Case:
    """All that a predictor is given, in evaluation and in use alike. No field can hold a label.

    Attributes:
        name: The id of the patient, slide or tile.
        slides: One slide, or a patient's. There may be none if the model reads omics.
        blank_slides: The ids of the patient's other slides, which have no tissue.
        clinical: Values by column name. An unknown one is absent or NaN.
        omics: Values by column name, if any are known.
        region: The area, in level-0 pixels, to which a method whose unit is `region` keeps.
        tiles: RGB tiles that stand in for a slide, for a method whose unit is `tile`.
    """

    name: str = ""
    slides: Sequence[SlideInput] = ()
    blank_slides: Sequence[str] = ()
    clinical: Mapping[str, Any] = field(default_factory=dict)
    omics: pd.Series | None = None
    region: shapely.Geometry | None = None
    tiles: Sequence[np.ndarray] = ()

    def bags(self, width: int | None = None) -> list[np.ndarray]:
        """Read each slide's tile features (tiles, width), and refuse any of another `width`."""
        bags = [slide.features() for slide in self.slides]
        for bag in bags:
            require_width(bag, width or bag.shape[1])
        return bags

    def bag_mean(self) -> np.ndarray:
        """Average the features of all tiles of all slides."""
        return mean_of_bags(self.bags())


def mean_of_bags(bags: Sequence[np.ndarray]) -> np.ndarray:
    """Average the tiles of some bags, summing in double precision."""
    total = np.sum([bag.sum(axis=0, dtype="f8") for bag in bags], axis=0)
    return (total / sum(map(len, bags))).astype("f4")
