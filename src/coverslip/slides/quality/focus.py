"""Finding tissue that is out of focus, which an overview is too coarse to show."""

import cv2
import numpy as np

from coverslip.slides.quality.morphology import closed, dilated, opened, resized, without_holes
from coverslip.slides.slide import Slide

_FINEST_MPP, _COARSEST_MPP = 1.0, 4.0
_BLOCK_PX, _CELL_PX = 256, 16
_NOISE = 0.6  # grey levels that rounding and JPEG leave in a smooth area
_SOFT, _SOFTER_THAN_SLIDE = 0.24, 0.35


def _detail(pixels: np.ndarray) -> np.ndarray:
    """Measure each cell's fine and coarse detail, as the variance in two bands of frequency."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    soft = cv2.GaussianBlur(grey, (5, 5), 1)
    bands = grey - soft, soft - cv2.GaussianBlur(grey, (15, 15), 3)
    cells = (_BLOCK_PX // _CELL_PX,) * 2
    return np.array([cv2.resize(b * b, cells, interpolation=cv2.INTER_AREA) for b in bands])


def find_blur(
    slide: Slide, tissue: np.ndarray, downsample: int, tile_mpp: float, readers: int = 1
) -> np.ndarray:
    """Find tissue whose fine detail is weak beside its coarse detail, whatever its contrast.

    Args:
        slide: The slide, whose tissue is read at 1 µm or at the tiles' pixel size if coarser.
        tissue: Its tissue mask, which the result is as large as.
        downsample: Level-0 pixels to one of the mask's.
        tile_mpp: The tiles' pixel size. Blur that is finer than this does them no harm.
        readers: How many threads read.
    """
    mpp = max(_FINEST_MPP, min(tile_mpp, _COARSEST_MPP), slide.mpp)
    if mpp > _COARSEST_MPP or not tissue.any():
        return np.zeros_like(tissue)
    # A whole number of mask pixels to a block, so that cells and mask stay aligned.
    span, cells = max(1, round(_BLOCK_PX * mpp / slide.mpp / downsample)), _BLOCK_PX // _CELL_PX
    padded = np.pad(tissue, [(0, -side % span) for side in tissue.shape])
    rows, columns = (side // span for side in padded.shape)
    share = cv2.resize(
        padded.view(np.uint8) * 255, (columns * cells, rows * cells), interpolation=cv2.INTER_AREA
    )
    judged = share > 200
    blocks = np.argwhere(judged.reshape(rows, cells, columns, cells).any(axis=(1, 3)))
    corners = blocks[:, ::-1] * span * downsample + slide.bounds[:2]
    detail, places = np.zeros((2, *judged.shape), np.float32), iter(blocks * cells)
    for batch in slide.read_tiles(corners, span * downsample, _BLOCK_PX, readers=readers):
        for pixels, damaged, (y, x) in zip(batch.pixels, batch.damaged, places, strict=False):
            detail[:, y : y + cells, x : x + cells] = _detail(pixels)
            judged[y : y + cells, x : x + cells] &= not damaged
    blurred = _blurred_cells(detail, judged) if judged.any() else judged
    return resized(blurred, padded.shape)[: len(tissue), : tissue.shape[1]] & tissue


def _blurred_cells(detail: np.ndarray, judged: np.ndarray) -> np.ndarray:
    weight = cv2.blur(judged.astype(np.float32), (3, 3)) + 1e-6
    fine, coarse = (np.sqrt(cv2.blur(band * judged, (3, 3)).clip(0) / weight) for band in detail)
    sharpness = (fine - _NOISE) / coarse.clip(0.7)
    limit = max(_SOFT, _SOFTER_THAN_SLIDE * np.median(sharpness[judged]))
    # An area with no detail at all is blurred only if the rest of the tissue has some.
    has_detail = (coarse > 0.7) | (np.median(fine[judged]) > 2)
    soft = opened(closed(judged & (sharpness < limit) & has_detail, 3), 5)
    return dilated(without_holes(soft, 25) if soft.any() else soft, 1)
