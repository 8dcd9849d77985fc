"""What quality control found on a slide, in numbers and in words."""

from pydantic import Field

from coverslip.core.errors import format_list
from coverslip.core.settings import Settings

FLAGGED_LOSS = 0.02
Outline = tuple[tuple[int, int], ...]


class Quality(Settings):
    """A slide's quality. Tile plans and bags store it.

    Attributes:
        lost: For each artefact, the share of the tissue that it covers or spoils the tiles of.
        declined: So much was lost that the slide has no tiles, and gets no score.
        control_mm2: The area of a likely on-slide control, which was left out.
        possible_controls: The outlines of pieces that may be controls, and were kept.
        repeats: Each group of sections of the same tissue, as outlines in level-0 pixels.
    """

    lost: dict[str, float] = Field(default_factory=dict)
    declined: bool = False
    control_mm2: float = 0.0
    possible_controls: tuple[Outline, ...] = ()
    repeats: tuple[tuple[Outline, ...], ...] = ()

    @property
    def tissue_lost(self) -> float:
        return round(sum(self.lost.values(), 0.0), 4)

    @property
    def loss(self) -> str:
        """Say how much was lost, and to what."""
        causes = sorted(self.lost, key=lambda cause: -self.lost[cause])
        main = [cause for cause in causes if self.lost[cause] >= 0.1 * self.tissue_lost]
        return f"{self.tissue_lost:.0%} of the tissue was left out ({format_list(main)})"

    @property
    def why_declined(self) -> str:
        return f"{self.loss}, over tiling.max_lost. Scan it again, or outline its usable tissue"

    @property
    def flags(self) -> list[str]:
        """List what a person should look at before relying on the slide's result."""
        found = {
            self.loss: self.tissue_lost >= FLAGGED_LOSS and not self.declined,
            f"a likely control of {self.control_mm2:.2g} mm² was left out": self.control_mm2,
            "a separate piece may be a control": self.possible_controls,
            "it has repeated sections": self.repeats,
        }
        return [text for text, holds in found.items() if holds]
