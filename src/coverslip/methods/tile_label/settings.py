"""The `model` section of a tile-label study."""

from pydantic import Field

from coverslip.contract.parts import Range
from coverslip.methods.shared.referral_settings import ReferralSettings
from coverslip.nets.schedule import PixelSchedule


class TileBackbone(PixelSchedule):
    """A tile network, and its schedule."""

    backbone: str = Field("mobilenetv2_100.ra_in1k", description="a timm name or folder")
    pretrained: bool = True
    stride: int | None = Field(None, ge=4, le=32, description="cut the backbone at this stride")
    epochs: int = Field(6, ge=1, le=10_000)


class TileTraining(TileBackbone):
    """How a tile classifier is trained."""

    balanced: bool = Field(True, description="draw each class as often")


class TileLabelSettings(TileTraining):
    """The `model` section of a tile-label study."""

    crop_px: int | None = Field(None, ge=16, description="learn from random crops of each tile")
    purity: float = Field(0.75, gt=0.5, le=1, description="of a tile, within its class's outlines")
    tiles_per_class: int = Field(200, ge=1, description="the most that are cut from one slide")
    views: int = Field(1, ge=1, le=8, description="orientations that a prediction averages")
    referral: ReferralSettings = ReferralSettings()


TILE_SPACE = {
    "learning_rate": Range(1e-4, 3e-3, log=True),
    "weight_decay": Range(1e-3, 0.3, log=True),
}
