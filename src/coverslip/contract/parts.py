"""A model's parts: how a method declares them, and what a trained one holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from coverslip.nets.schedule import OnEpoch


@dataclass(frozen=True)
class Range:
    """Real values to search, evenly or, with `log`, by ratio."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Choice:
    """Values to choose among."""

    values: tuple[Any, ...]


def within(section: str, space: Mapping[str, Range | Choice]) -> dict[str, Range | Choice]:
    """A search space, for settings that are nested in a section."""
    return {f"{section}.{key}": values for key, values in space.items()}


@dataclass(frozen=True)
class Reusable:
    """Which registered models may supply a part, through a study's `reuse` section.

    Attributes:
        method: The name of the method that trained the model.
        classes: The classes that it must have, in this order.
        tile_px: The side of the tiles that it must take.
        explains: The part only feeds the report, so it may be of any scale and patients.
    """

    method: str
    classes: tuple[str, ...] = ()
    tile_px: int | None = None
    explains: bool = False


@dataclass(frozen=True)
class PartSpec:
    """Declares one separately trained piece of a model.

    The part is trained again only when something named here changes, so it must read nothing else.

    Attributes:
        settings: The keys of the `model` section that it reads.
        after: The earlier parts that it reads.
        space: What a search tries, for the lowest `val_loss`. The key `a.b` is `b` within `a`.
        patch_set: The patch set that is all of its data, if one is.
        enabled: False leaves the part empty.
        reusable: The registered models that may supply it instead.
    """

    settings: tuple[str, ...]
    after: tuple[str, ...] = ()
    space: Mapping[str, Range | Choice] = field(default_factory=dict)
    patch_set: str | None = None
    enabled: bool = True
    reusable: Reusable | None = None


@dataclass(frozen=True)
class Part:
    """A fitted part: arrays and JSON values, so that saving it needs no pickle."""

    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FitContext:
    """The seed, the callback for each epoch's losses, and the parts that this one comes after."""

    seed: int
    on_epoch: OnEpoch
    earlier: Mapping[str, Part] = field(default_factory=dict)

    def member(self, number: int) -> FitContext:
        """Give the context of one network of an ensemble. Only the first reports its losses."""
        return FitContext(self.seed + number, lambda *_: None, self.earlier) if number else self
