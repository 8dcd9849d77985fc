"""The `model` section of a cell-detection study."""

from pydantic import Field

from coverslip.contract.parts import Range
from coverslip.core.settings import Settings
from coverslip.nets.schedule import PixelSchedule
from coverslip.slides.settings import Tiling

CELLS = "cells"  # the patch set


class DetectorTraining(PixelSchedule):
    """How a detector is trained."""

    backbone: str = Field("cspdarknet53.ra_in1k", description="a timm name or folder")
    pretrained: bool = True
    width: int = Field(64, ge=8, le=512, description="channels of the neck and head")
    crop_px: int = Field(128, ge=32, le=1024, multiple_of=16)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    nearest_um: float = Field(3.5, gt=0, description="two cells' centres are no nearer")
    epochs: int = Field(30, ge=1, le=10_000)
    patience: int | None = Field(30, ge=1)
    batch_size: int = Field(16, ge=2)
    learning_rate: float = Field(2e-3, gt=0)


class CellFinding(Settings):
    """What is cut for a detector, and which of its detections are kept."""

    windows_per_slide: int = Field(400, ge=1, description="the most that are cut from one slide")
    confidence: float | None = Field(None, gt=0, lt=1, description="default: best on validation")


class CellDetectionSettings(CellFinding, DetectorTraining):
    """The `model` section of a cell-detection study."""


DETECTOR_SPACE = {"learning_rate": Range(3e-4, 5e-3, log=True), "stain_jitter": Range(0, 0.4)}


def tiling_problems(tiling: Tiling) -> list[str]:
    """Say what is wrong with a tiling, given that detection lays its own windows over the grid."""
    if tiling.tile_px % 32 or tiling.overlap:
        return ["tiling: cells are found on tiles that do not overlap, of a multiple of 32 pixels."]
    return []
