"""Fine detail, which an overview is too coarse to show: blur, and tissue under translucent ink."""

import cv2
import numpy as np

from coverslip.slides.quality.morphology import closed, dilated, opened, resized, without_holes
from coverslip.slides.slide import Slide

_FINEST_MPP, _COARSEST_MPP = 1.0, 4.0
_BLOCK_PX, _CELLS = 256, 16  # a block is read at once, and has so many cells a side
_ROUNDING = 0.6  # grey levels that rounding and JPEG leave in a smooth area
_SOFT, _SOFTER_THAN_SLIDE = 0.24, 0.35


def _detail(pixels: np.ndarray) -> np.ndarray:
    """Measure each cell's fine and coarse detail, as the variance in two bands of frequency."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    soft = cv2.GaussianBlur(grey, (5, 5), 1)
    bands = grey - soft, soft - cv2.GaussianBlur(grey, (15, 15), 3)
    return np.array([cv2.resize(b * b, (_CELLS,) * 2, interpolation=cv2.INTER_AREA) for b in bands])


class Focus:
    """The detail in some areas of a slide, on a grid of small cells.

    Args:
        slide: The slide, which is read at 1 µm, or at the tiles' pixel size if that is coarser.
        marked: A mask of all but its glass. Other masks, given and returned, are as large.
        downsample: Level-0 pixels to one of a mask's.
        tile_mpp: The tiles' pixel size. Blur that is finer than this does them no harm.
        readers: How many threads read.
    """

    def __init__(
        self, slide: Slide, marked: np.ndarray, downsample: int, tile_mpp: float, readers: int = 1
    ) -> None:
        mpp = max(_FINEST_MPP, min(tile_mpp, _COARSEST_MPP), slide.mpp)
        # A whole number of mask pixels to a block, so that cells and masks stay aligned.
        self._span = max(1, round(_BLOCK_PX * mpp / slide.mpp / downsample))
        self._shape = marked.shape
        wanted = self._cells_in(marked) & (mpp <= _COARSEST_MPP)
        rows, columns = (side // _CELLS for side in wanted.shape)
        blocks = np.argwhere(wanted.reshape(rows, _CELLS, columns, _CELLS).any(axis=(1, 3)))
        size0, places = self._span * downsample, iter(blocks * _CELLS)
        self._bands, self._read = np.zeros((2, *wanted.shape), np.float32), np.zeros_like(wanted)
        corners = blocks[:, ::-1] * size0 + slide.bounds[:2]
        for batch in slide.read_tiles(corners, size0, _BLOCK_PX, readers=readers):
            for pixels, damaged, (y, x) in zip(batch.pixels, batch.damaged, places, strict=False):
                self._bands[:, y : y + _CELLS, x : x + _CELLS] = _detail(pixels)
                self._read[y : y + _CELLS, x : x + _CELLS] = not damaged
        # A camera's noise would pass for detail. It is all that bare glass shows.
        fine, coarse = self._bands[:, self._read & self._cells_in(~marked)]
        bare = fine[(fine > 0.01) & (coarse < 0.15 * fine + 0.1)]  # no white fill, and no edges
        self._noise = max(0.0, 1.05 * np.median(bare) - _ROUNDING**2) if bare.size else 0.0

    def _cells_in(self, mask: np.ndarray) -> np.ndarray:
        padded = np.pad(mask, [(0, -side % self._span) for side in mask.shape])
        size = [side // self._span * _CELLS for side in padded.shape[::-1]]
        return cv2.resize(padded.view(np.uint8) * 255, size, interpolation=cv2.INTER_AREA) > 200

    def _as_mask(self, cells: np.ndarray) -> np.ndarray:
        whole = resized(cells, tuple(side // _CELLS * self._span for side in cells.shape))
        return whole[: self._shape[0], : self._shape[1]]

    def _measure(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the cells within a mask, and the fine and coarse detail around each."""
        judged = self._cells_in(mask) & self._read
        weight = cv2.blur(judged.astype(np.float32), (3, 3)) + 1e-6
        fine, coarse = (cv2.blur(band * judged, (3, 3)) / weight for band in self._bands)
        return judged, np.sqrt((fine - self._noise).clip(0)), np.sqrt(coarse.clip(0))

    def blurred(self, tissue: np.ndarray) -> np.ndarray:
        """Find tissue whose fine detail is weak beside its coarse detail, whatever its contrast."""
        judged, fine, coarse = self._measure(tissue)
        if not judged.any():
            return np.zeros_like(tissue)
        sharpness = (fine - _ROUNDING) / coarse.clip(0.7)
        limit = max(_SOFT, _SOFTER_THAN_SLIDE * np.median(sharpness[judged]))
        # An area with no detail at all is blurred only if the rest of the tissue has some.
        has_detail = (coarse > 0.7) | (np.median(fine[judged]) > 2)
        soft = opened(closed(judged & (sharpness < limit) & has_detail, 3), 5)
        return self._as_mask(dilated(without_holes(soft, 25) if soft.any() else soft, 1)) & tissue

    def showing_tissue(self, ink: np.ndarray) -> np.ndarray:
        """Find where cells show through ink. Ink alone lies above the focus, and is smooth."""
        judged, fine, coarse = self._measure(~dilated(~ink, 5))
        sharp = judged & (fine > 1.5) & (fine - _ROUNDING > _SOFT * coarse)
        return dilated(self._as_mask(opened(sharp, 3)), 5) & ink
