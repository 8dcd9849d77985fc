"""How slides are cut into tiles, and how their annotations are read."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, field_validator

from coverslip.core.settings import Settings

# Part of every store key and model recipe. Raise it when a change moves masks, grids or pixels.
TILING_VERSION = 2

StainMethod = Literal["vahadane", "macenko", "reinhard", "haematoxylin"]
LeftOut = Literal["pen", "fold", "blur", "bubble", "coverslip_edge", "control"]


class Tiling(Settings):
    """How a slide is cut into tiles, in physical units, and which tiles are kept.

    Attributes:
        mpp: Microns per pixel of a tile, whatever the slide's own resolution.
        tile_px: A tile's side in pixels.
        overlap: The fraction of a tile's side that overlaps its neighbour.
        min_tissue: The fraction of a tile that must be tissue for it to be kept.
        icc: Whether to convert to sRGB through the slide's colour profile.
        max_damaged: The fraction of tiles that may be unreadable before the slide fails.
        stain: The stain normalisation method, fitted to each slide, or None.
        keep: What quality control should not look for, and so keeps as tissue.
        max_lost: The fraction of the tissue that artefacts may cost before the slide is declined.

    Example:
        >>> Tiling(mpp=0.5, tile_px=224).tile_um
        112.0
    """

    mpp: float = Field(0.5, ge=0.1, le=32, description="microns per pixel of a tile")
    tile_px: int = Field(256, ge=16, le=4096)
    overlap: float = Field(0.0, ge=0, le=0.875, description="fraction of a tile's side")
    min_tissue: float = Field(0.25, gt=0, le=1, description="fraction of a tile's area")
    icc: bool = Field(False, description="convert to sRGB through the slide's colour profile")
    max_damaged: float = Field(0.05, ge=0, le=1, description="fraction of tiles")
    stain: StainMethod | None = Field(None, description="normalisation, fitted to each slide")
    keep: tuple[LeftOut, ...] = Field((), description="what quality control does not leave out")
    max_lost: float = Field(0.5, ge=0, le=1, description="fraction of the tissue")

    @field_validator("stain", mode="before")
    @classmethod
    def _parse_none(cls, given: object) -> object:
        """Read `none` as None. An empty value would leave a method's default in place."""
        return None if given == "none" else given

    @field_validator("keep")
    @classmethod
    def _in_one_order(cls, given: tuple[LeftOut, ...]) -> tuple[LeftOut, ...]:
        return tuple(sorted(set(given)))

    @property
    def tile_um(self) -> float:
        return self.mpp * self.tile_px


class AnnotationSettings(Settings):
    """The `annotations` section: where the files are, and what their class names mean."""

    folder: str
    suffix: str = Field("", description="what follows the slide's id in a file's name")
    columns: tuple[str, ...] = Field((), description="of tables without a header")
    names: dict[str, str] = Field({}, description="a class in the files: the study's class")
    regions: tuple[str, ...] = Field(("region", "region*", "roi"), description="fully labelled")
    exclusions: tuple[str, ...] = ("exclusion", "ignore*")
    ignore: tuple[str, ...] = ()
    whole_slides: bool = Field(False, description="a slide with no region is fully labelled")


@dataclass(frozen=True)
class AnnotationSchema:
    """The classes that a method reads from annotations: of `cells`, or else of outlines."""

    classes: tuple[str, ...]
    cells: bool = False
    needs_regions: bool = False
    may_be_empty: bool = False
    nested: bool = False  # outlines of the first class are counted, and hold those of the second
    optional: bool = False  # the method runs without annotations, and learns nothing from them
