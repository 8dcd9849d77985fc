"""The settings of a bag model, and the names of its candidates."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from coverslip.contract.parts import Choice, PartSpec, Range
from coverslip.nets.schedule import Schedule

Published = Literal["abmil", "clam", "dsmil", "transmil"]
MEAN, PROTOTYPES, TOP_TILES, CLINICAL = "mean", "prototypes", "top-tiles", "clinical"
_POOLINGS = {"attention": "abmil", "mean": MEAN, "max": TOP_TILES}
_SPELLINGS = {"toptiles": TOP_TILES, "clamsb": "clam"}


def _respelt(name: object) -> str:
    """Take a name as papers write it too: TransMIL, AB-MIL or CLAM_SB."""
    letters = re.sub(r"[-_ ]", "", str(name).lower())
    return _SPELLINGS.get(letters, letters)


Architecture = Annotated[
    Literal["auto", "mean", "prototypes", "top-tiles", Published], BeforeValidator(_respelt)
]


class BagModelSettings(Schedule):
    """Which candidates are trained on bags, and how."""

    architecture: Architecture = Field("auto", description="auto: a blend of the next three")
    pooling: Literal["attention", "mean", "max"] | None = Field(
        None, description="another way to ask for abmil, mean or top-tiles"
    )
    clinical: bool = Field(False, description="cohort.clinical is an input beside the slides")
    epochs: int = Field(18, ge=1, le=10_000)
    learning_rate: float = Field(3e-3, gt=0)
    members: int = Field(5, ge=2, le=10, description="networks, each with its own inner fold")
    hidden: int | None = Field(None, ge=2, le=1024, description="default: the architecture's own")
    dropout: float = Field(0.25, ge=0, lt=1)
    penalty: float | None = Field(None, gt=0, description="ridge; default: weighed by the data")
    max_tiles: int = Field(512, ge=1, description="drawn for each step of a published network")

    @model_validator(mode="after")
    def _one_architecture(self) -> Self:
        if self.pooling and self.architecture != "auto":
            raise ValueError("give architecture or pooling, not both")
        if self.architecture == "transmil" and (self.hidden or 0) % 4:
            raise ValueError("hidden must be a multiple of transmil's 4 heads")
        return self

    @property
    def candidates(self) -> tuple[str, ...]:
        """The models that are trained, and then blended."""
        name = _POOLINGS[self.pooling] if self.pooling else self.architecture
        slides = (MEAN, PROTOTYPES, TOP_TILES) if name == "auto" else (name,)
        return (*slides, CLINICAL) if self.clinical else slides

    @property
    def published(self) -> bool:
        """Whether the one candidate that reads bags is a published network."""
        return self.candidates[0] in get_args(Published)

    @property
    def network(self) -> str | None:
        """The candidate that is a network, if one is."""
        if self.published:
            return self.candidates[0]
        return TOP_TILES if TOP_TILES in self.candidates else None

    def part_spec(self) -> PartSpec:
        """Declare the part that `fit_bag_model` trains, with what a search tries."""
        space: dict[str, Range | Choice] = {
            "learning_rate": Range(1e-4, 5e-3, log=True),
            "dropout": Range(0, 0.5),
            "hidden": Choice((16, 32, 64, 128)),
        }
        return PartSpec(tuple(BagModelSettings.model_fields), space=space if self.network else {})
