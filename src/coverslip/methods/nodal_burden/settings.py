"""The `model` section of a nodal-burden study."""

from pydantic import Field

from coverslip.core.settings import Settings
from coverslip.methods.tile_label.settings import TileBackbone
from coverslip.nets.schedule import PixelSchedule

NODE, TUMOUR = "node", "tumour"
OVERVIEWS, TILES = "overviews", "tiles"  # the patch sets


class NodeTraining(PixelSchedule):
    """The U-Net that finds nodes."""

    mpp: float = Field(10.0, ge=2, le=64, description="10 is a 1× view")
    width: int = Field(64, ge=4, le=128, description="channels of its first level")
    crop_px: int = Field(256, ge=64, le=320, multiple_of=16)
    epochs: int = Field(20, ge=1, le=10_000)
    batch_size: int = Field(8, ge=2)
    learning_rate: float = Field(2e-3, gt=0)


class TumourTraining(TileBackbone):
    """The tile network that maps tumour."""

    backbone: str = "resnet50.tv_in1k"
    learning_rate: float = Field(3e-4, gt=0)


class ScreenTraining(TileBackbone):
    """The small network that says where to look closely."""

    shrink: int = Field(2, ge=1, le=8, description="it sees pixels this many times coarser")
    stride: int | None = Field(16, ge=4, le=32)


class Staging(Settings):
    """How outlines become counts."""

    micro_mm: float = Field(0.2, gt=0, description="a larger deposit is a micrometastasis")
    macro_mm: float = Field(2.0, gt=0)
    gap_mm: float = Field(0.075, ge=0, description="foci this near are one deposit, as in CAMELYON")
    isolated_positive: bool = Field(False, description="isolated cells make a node positive")
    min_nodes: int = Field(16, ge=1, description="fewer are flagged")
    cutoff: float | None = Field(None, gt=0, lt=1, description="of T/MLN; default: the median")


class NodalSettings(Staging):
    """The `model` section of a nodal-burden study."""

    threshold: float = Field(0.5, gt=0, lt=1, description="the probability that is tumour")
    min_node_mm2: float = Field(0.1, ge=0)
    min_deposit_mm: float = Field(0.04, ge=0, description="smaller specks are dropped")
    screening: bool = Field(True, description="without it, all of each node is looked at closely")
    tiles_per_slide: int = Field(150, ge=4)
    nodes: NodeTraining = NodeTraining()
    tumour: TumourTraining = TumourTraining()
    screen: ScreenTraining = ScreenTraining()
