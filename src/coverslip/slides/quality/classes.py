"""What each pixel of a mask can be."""

from enum import IntEnum

import numpy as np


class Kind(IntEnum):
    """The values of a mask. They are stored, so they never change."""

    GLASS = 0
    TISSUE = 1
    PEN = 2
    FOLD = 3
    BLUR = 4
    BUBBLE = 5
    COVERSLIP_EDGE = 6
    CONTROL = 7

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


ARTEFACTS = (Kind.PEN, Kind.FOLD, Kind.BLUR, Kind.BUBBLE, Kind.COVERSLIP_EDGE)
LEFT_OUT = (*ARTEFACTS, Kind.CONTROL)


def is_left_out(mask: np.ndarray) -> np.ndarray:
    """Find the pixels of artefacts and controls."""
    return mask > Kind.TISSUE
