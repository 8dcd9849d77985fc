"""How slides are cut into tiles."""

from pydantic import Field

from coverslip.core.settings import Settings

# Part of every store key and model recipe. Raise it when a change moves masks, grids or pixels.
TILING_VERSION = 1


class Tiling(Settings):
    """Tile size in physical units, and which tiles are kept."""

    mpp: float = Field(0.5, ge=0.1, le=32, description="microns per pixel of a tile")
    tile_px: int = Field(256, ge=16, le=4096)
    overlap: float = Field(0.0, ge=0, le=0.875, description="share of a tile's side")
    min_tissue: float = Field(0.25, gt=0, le=1, description="share of a tile's area")
    icc: bool = Field(False, description="convert to sRGB through the slide's colour profile")
    max_damaged: float = Field(0.05, ge=0, le=1, description="share of tiles")

    @property
    def tile_um(self) -> float:
        return self.mpp * self.tile_px
