"""Planning where a slide's tiles lie."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from coverslip.core.files import atomic, require_format
from coverslip.slides.settings import Tiling
from coverslip.slides.slide import Slide
from coverslip.slides.source import Box, Grid, SlideError
from coverslip.slides.stains import fit_normaliser
from coverslip.slides.tissue import MASK_MPP, Masks, find_tissue
from coverslip.slides.tissue_outlines import read_outlines

FORMAT = 1
MAX_TILES = 5_000_000
_MAX_MASK_PX = 16_000_000
_THUMBNAIL_PX = 1024
_STAIN_TILES = 64
_DARK = 30  # of 255, in a pixel's darkest channel


@dataclass(frozen=True)
class TilePlan(Grid):
    """A slide's tiles, with a picture of it so that overlays need no slide.

    `thumbnail` (RGB) and `mask` (0 glass, 1 tissue, 2 ink) both span `bounds`.
    """

    slide_mpp: float
    thumbnail: np.ndarray
    mask: np.ndarray
    tissue_mm2: float
    ink_mm2: float
    note: str
    normaliser: np.ndarray | None = None

    def save(self, path: Path) -> None:
        pictures = {
            "thumbnail": cv2.imencode(".jpg", self.thumbnail[..., ::-1])[1],
            "mask": cv2.imencode(".png", self.mask)[1],
        }
        values = {name: value for name, value in vars(self).items() if value is not None}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **values | pictures | {"format": FORMAT})

    @classmethod
    def load(cls, path: Path) -> "TilePlan":
        with np.load(path) as stored:
            require_format(stored["format"].item(), FORMAT, path)
            scalars = ("size0", "slide_mpp", "tissue_mm2", "ink_mm2", "note")
            return cls(
                coords=stored["coords"],
                bounds=Box(*stored["bounds"].tolist()),
                thumbnail=cv2.imdecode(stored["thumbnail"], cv2.IMREAD_COLOR_RGB),
                mask=cv2.imdecode(stored["mask"], cv2.IMREAD_GRAYSCALE),
                normaliser=stored.get("normaliser"),
                **{name: stored[name].item() for name in scalars},
            )


def require_tileable(slide: Slide, tiling: Tiling) -> None:
    """Refuse, from its header alone, a slide that is too coarse or too large for these tiles."""
    slide.require_detail(tiling.mpp)
    stride0 = tiling.tile_um / slide.mpp * (1 - tiling.overlap)
    if slide.bounds.width * slide.bounds.height / stride0**2 > MAX_TILES:
        raise SlideError(
            f"{slide.name}: over {MAX_TILES:,} tiles of {tiling.tile_um:g} µm."
            " Check its pixel size, or use larger tiles or less overlap."
        )


def _tile_corners(slide: Slide, tiling: Tiling, tissue: np.ndarray, downsample: int) -> np.ndarray:
    """Return tile corners, row by row. Each is rounded alone, so the grid does not drift."""
    size0 = tiling.tile_um / slide.mpp
    stride0 = size0 * (1 - tiling.overlap)
    x, y, width, height = slide.bounds
    xs, ys = np.arange(0, width, stride0), np.arange(0, height, stride0)
    sums = cv2.integral(tissue.view(np.uint8))

    def edges(starts: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        low = np.rint(starts / downsample).astype(int)
        high = np.maximum(low + 1, np.rint((starts + size0) / downsample).astype(int))
        return low.clip(max=limit), high.clip(max=limit), high - low

    left, right, widths = edges(xs, tissue.shape[1])
    top, bottom, heights = edges(ys, tissue.shape[0])
    rows = sums[bottom] - sums[top]
    covered = (rows[:, right] - rows[:, left]) / np.outer(heights, widths)
    row, column = np.nonzero(covered >= tiling.min_tissue)
    return np.rint(np.column_stack([xs[column] + x, ys[row] + y])).astype(np.int64)


def _to_thumbnail(image: np.ndarray, interpolation: int) -> np.ndarray:
    shrink = min(1, _THUMBNAIL_PX / max(image.shape[:2]))
    size = [max(1, round(side * shrink)) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=interpolation)


def _fit_stains(slide: Slide, tiling: Tiling, coords: np.ndarray, size0: int) -> np.ndarray | None:
    if tiling.stain is None or not len(coords):
        return None
    sample = coords[np.unique(np.linspace(0, len(coords) - 1, _STAIN_TILES).astype(int))]
    side = min(tiling.tile_px, 256)
    batches = slide.read_tiles(sample, round(size0 * side / tiling.tile_px), side, tiling.icc)
    try:
        pixels = np.concatenate([batch.pixels[~batch.damaged] for batch in batches])
        return fit_normaliser(pixels, tiling.stain)
    except SlideError as error:
        raise SlideError(f"{slide.name}: {error}") from None


def survey(slide: Slide, icc: bool = False, readers: int = 1) -> tuple[np.ndarray, Masks, int]:
    """Return a slide's overview, its masks, and the level-0 pixels per mask pixel."""
    _, _, width, height = slide.bounds
    wanted = max(MASK_MPP / slide.mpp, math.sqrt(width * height / _MAX_MASK_PX), 1)
    # A small slide is read more finely than its mask needs, for a picture worth looking at.
    finer = int(min(wanted, 4, max(1, _THUMBNAIL_PX * wanted / max(width, height))))
    overview = slide.overview(round(wanted / finer), icc, readers)
    if np.quantile(overview[::4, ::4].min(axis=2), 0.99) < _DARK:
        raise SlideError(
            f"{slide.name}: it is dark all over, as a fluorescence or unlit scan is."
            " Coverslip reads brightfield slides; take it out of the folder."
        )
    downsample = round(wanted / finer) * finer
    padding = [(0, -side % finer) for side in overview.shape[:2]]
    padded = np.pad(overview, [*padding, (0, 0)], mode="edge")
    coarse = cv2.resize(padded, None, fx=1 / finer, fy=1 / finer, interpolation=cv2.INTER_AREA)
    return overview, find_tissue(coarse, slide.mpp * downsample), downsample


def plan_tiles(
    slide: Slide, tiling: Tiling, readers: int = 1, outlines: Path | None = None
) -> TilePlan:
    """Find the tissue, unless a file of `outlines` gives it, and lay the tile grid over it."""
    require_tileable(slide, tiling)
    overview, masks, downsample = survey(slide, tiling.icc, readers)
    if outlines:
        tissue = read_outlines(slide, outlines, masks.tissue.shape, downsample)
        masks = Masks(tissue, masks.ink & ~tissue)
    pixel_mm2 = (slide.mpp * downsample / 1000) ** 2
    coords = _tile_corners(slide, tiling, masks.tissue, downsample)
    size0 = round(tiling.tile_um / slide.mpp)
    return TilePlan(
        coords=coords,
        size0=size0,
        normaliser=_fit_stains(slide, tiling, coords, size0),
        slide_mpp=slide.mpp,
        bounds=slide.bounds,
        thumbnail=_to_thumbnail(overview, cv2.INTER_AREA),
        mask=_to_thumbnail(masks.tissue + 2 * masks.ink.view(np.uint8), cv2.INTER_NEAREST),
        tissue_mm2=float(masks.tissue.sum() * pixel_mm2),
        ink_mm2=float(masks.ink.sum() * pixel_mm2),
        note="; ".join(filter(None, [slide.note, "tissue as outlined" if outlines else ""])),
    )
