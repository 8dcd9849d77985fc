"""Running a fully convolutional network over parts of a slide, into one map."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.special import expit

from coverslip.contract.parts import Part
from coverslip.contract.slide_input import SlideInput
from coverslip.methods.tile_label.predictor import tile_network
from coverslip.nets.backbones import DenseTiles
from coverslip.nets.runtime import Runtime
from coverslip.slides.shapes import blocks_over
from coverslip.slides.source import SlideError

_MAX_PLACES = 150_000_000


@dataclass(frozen=True)
class Map:
    """Probabilities (channels, rows, columns); 0 where the network did not look.

    Each place spans `step` level-0 pixels, from `origin`.
    """

    values: np.ndarray
    origin: np.ndarray
    step: float

    def corners(self, mask: np.ndarray) -> np.ndarray:
        """Give the level-0 corners of the places in a mask."""
        return np.argwhere(mask)[:, ::-1] * self.step + self.origin

    def under(self, bounds: np.ndarray) -> Map:
        """Crop the map to a box (left, top, right, bottom), with a margin of one place."""
        low = np.floor((bounds[:2] - self.origin) / self.step - 1).astype(int).clip(0)
        high = np.ceil((bounds[2:] - self.origin) / self.step + 1).astype(int)
        return Map(
            self.values[:, low[1] : high[1], low[0] : high[0]],
            self.origin + low * self.step,
            self.step,
        )


class Mapper:
    """A network at `mpp` that gives a logit every `stride` pixels.

    With a `window` above 1, each logit is the mean of so many a side, as in a sliding window.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        mpp: float,
        stride: int,
        core_px: int,
        margin_px: int,
        window: int = 1,
    ) -> None:
        self.network, self.mpp, self.stride, self._window = network, mpp, stride, window
        self._core, self._margin, self._scaling = core_px, margin_px, (1.0, 0.0)
        self._side = core_px + 2 * margin_px
        self._runtime = Runtime(network, np.zeros((self._side, self._side, 3), np.uint8))

    @classmethod
    def of_tiles(cls, part: Part) -> Mapper:
        """Build a mapper from a tile network, trained here on masks or by a tile-label study."""
        dense, side = DenseTiles(tile_network(part)), part.info["tile_px"]
        window = 1 if part.info.get("dense") else round(side / dense.stride) | 1
        margin = 32 * -(-side // (128 if window == 1 else 64))
        mapper = cls(
            dense, part.info["mpp"], dense.stride, max(256, 32 * (side // 16)), margin, window
        )
        slope, first, second = part.info["scaling"]
        mapper._scaling = slope, second - first
        return mapper

    def run(self, slide: SlideInput, corners: np.ndarray, size0: float | np.ndarray) -> Map:
        """Run the network on the blocks that some rectangles overlap."""
        plan, scale = slide.plan, self.mpp / slide.plan.slide_mpp
        origin, block0 = np.array(plan.bounds[:2]), self._core * scale
        across, edge = self._core // self.stride, self._margin // self.stride
        count = np.ceil(np.array(plan.bounds[2:]) / block0).astype(int)
        if count.prod() * across**2 > _MAX_PLACES:
            raise SlideError(
                f"{slide.id}: its map would have over {_MAX_PLACES:,} places. Use a larger stride."
            )
        blocks = blocks_over(corners, size0, plan.bounds[:2], block0)
        places = np.rint((blocks - origin) / block0).astype(int)
        inside = ((places >= 0) & (places < count)).all(axis=1)
        windows = slide.iter_tiles(
            blocks[inside] - self._margin * scale, round(self._side * scale), self._side
        )
        values, places = np.zeros((2, *count[::-1] * across), np.float32), places[inside] * across
        core, (slope, offset) = slice(edge, edge + across), self._scaling
        for index, (logits,) in enumerate(self._runtime.stream(windows)):
            x, y = places[windows.kept[index]]
            for channel, logit in zip(values, logits, strict=False):
                logit = cv2.blur(logit, (self._window,) * 2)[core, core]
                channel[y : y + across, x : x + across] = expit(logit * slope + offset)
        return Map(values, origin, self.stride * scale)
