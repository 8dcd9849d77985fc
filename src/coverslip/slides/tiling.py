"""Planning where a slide's tiles lie."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from coverslip.core.files import atomic, require_format
from coverslip.slides.quality.classes import ARTEFACTS, is_left_out
from coverslip.slides.quality.summary import Quality
from coverslip.slides.quality.survey import THUMBNAIL_PX, Survey, as_outlined, survey
from coverslip.slides.settings import Tiling
from coverslip.slides.slide import Slide
from coverslip.slides.source import Box, Grid, SlideError
from coverslip.slides.stains import balanced, fit_normaliser
from coverslip.slides.tissue_outlines import read_outlines

FORMAT = 2  # 1 has no `quality`
MAX_TILES = 5_000_000
_STAIN_TILES = 64
_MOST_SPOILT = 0.1  # of a tile's area, under artefacts


@dataclass(frozen=True)
class TilePlan(Grid):
    """A slide's tiles, with a picture of it so that overlays need no slide.

    `thumbnail` (RGB) and `mask` (each pixel's `Kind`) both span `bounds`.
    """

    slide_mpp: float
    thumbnail: np.ndarray
    mask: np.ndarray
    tissue_mm2: float
    note: str
    white_balance: np.ndarray | None = None
    normaliser: np.ndarray | None = None
    quality: Quality = field(default_factory=Quality)

    def is_left_out(self, xy: np.ndarray) -> np.ndarray:
        """Tell which points (n, 2), in level-0 pixels, lie in an artefact or a control."""
        size = np.array(self.mask.shape[::-1])
        x, y = ((xy - self.bounds[:2]) * size / self.bounds[2:]).astype(int).clip(0, size - 1).T
        return is_left_out(self.mask[y, x])

    def save(self, path: Path) -> None:
        encoded = {
            "quality": self.quality.model_dump_json(),
            "thumbnail": cv2.imencode(".jpg", self.thumbnail[..., ::-1])[1],
            "mask": cv2.imencode(".png", self.mask)[1],
        }
        values = {name: value for name, value in vars(self).items() if value is not None}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **values | encoded | {"format": FORMAT})

    @staticmethod
    def load_quality(path: Path) -> Quality:
        """Read a plan's quality alone, without decoding its pictures."""
        with np.load(path) as stored:
            return Quality.model_validate_json(str(stored.get("quality", "{}")))

    @classmethod
    def load(cls, path: Path) -> TilePlan:
        with np.load(path) as stored:
            require_format(stored["format"].item(), FORMAT, path)
            scalars = ("size0", "slide_mpp", "tissue_mm2", "note")
            return cls(
                coords=stored["coords"],
                bounds=Box(*stored["bounds"].tolist()),
                thumbnail=cv2.imdecode(stored["thumbnail"], cv2.IMREAD_COLOR_RGB),
                mask=cv2.imdecode(stored["mask"], cv2.IMREAD_GRAYSCALE),
                white_balance=stored.get("white_balance"),
                normaliser=stored.get("normaliser"),
                quality=cls.load_quality(path),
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


class _Lattice:
    """Every place for a tile. Each corner is rounded alone, so that the grid does not drift."""

    def __init__(self, slide: Slide, tiling: Tiling, found: Survey) -> None:
        size0, self._origin = tiling.tile_um / slide.mpp, slide.bounds[:2]
        self._ys, self._xs = (
            np.arange(0, side, size0 * (1 - tiling.overlap)) for side in slide.bounds[:1:-1]
        )

        def edges(starts: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            low = np.rint(starts / found.downsample).astype(int)
            high = np.maximum(low + 1, np.rint((starts + size0) / found.downsample).astype(int))
            return low.clip(max=limit), high.clip(max=limit), high - low

        self._rows, self._columns = map(edges, (self._ys, self._xs), found.mask.shape, strict=True)

    def share(self, mask: np.ndarray) -> np.ndarray:
        """Measure how much of each place (rows, columns) a mask covers."""
        (top, bottom, heights), (left, right, widths) = self._rows, self._columns
        sums = cv2.integral(mask.view(np.uint8))
        rows = sums[bottom] - sums[top]
        return (rows[:, right] - rows[:, left]) / np.outer(heights, widths)

    def corners(self, chosen: np.ndarray) -> np.ndarray:
        """Give the corners of some places, row by row."""
        row, column = np.nonzero(chosen)
        corners = np.column_stack([self._xs[column], self._ys[row]]) + self._origin
        return np.rint(corners).astype(np.int64)


def _clean_tiles(found: Survey, lattice: _Lattice, min_tissue: float) -> tuple[np.ndarray, Quality]:
    """Choose tiles of tissue that are nearly free of artefacts, and account for the rest."""
    tissue, specimen = lattice.share(found.tissue), lattice.share(found.specimen)
    present = np.bincount(found.mask.ravel(), minlength=max(ARTEFACTS) + 1) > 0
    under = {kind.label: lattice.share(found.mask == kind) for kind in ARTEFACTS if present[kind]}
    spoilt = sum(under.values(), np.zeros_like(tissue))
    kept = (tissue >= min_tissue) & (spoilt <= _MOST_SPOILT)
    # A tile that is dropped for an artefact takes its clean tissue with it.
    gone = np.where(~kept & (specimen >= min_tissue), specimen, specimen - tissue)
    blame = gone / spoilt.clip(1e-9) / max(specimen.sum(), 1e-9)
    lost = {label: round(float((own * blame).sum()), 4) for label, own in under.items()}
    return kept, found.quality.model_copy(update={"lost": {k: v for k, v in lost.items() if v}})


def _to_thumbnail(image: np.ndarray, interpolation: int) -> np.ndarray:
    shrink = min(1, THUMBNAIL_PX / max(image.shape[:2]))
    size = [max(1, round(side * shrink)) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=interpolation)


def _fit_stains(
    slide: Slide, tiling: Tiling, coords: np.ndarray, size0: int, gains: np.ndarray | None
) -> np.ndarray | None:
    if tiling.stain is None or not len(coords):
        return None
    sample = coords[np.unique(np.linspace(0, len(coords) - 1, _STAIN_TILES).astype(int))]
    side = min(tiling.tile_px, 256)
    batches = slide.read_tiles(sample, round(size0 * side / tiling.tile_px), side, tiling.icc)
    try:
        pixels = np.concatenate([batch.pixels[~batch.damaged] for batch in batches])
        return fit_normaliser(balanced(pixels, gains), tiling.stain)
    except SlideError as error:
        raise SlideError(f"{slide.name}: {error}") from None


def plan_tiles(
    slide: Slide, tiling: Tiling, readers: int = 1, outlines: Path | None = None
) -> TilePlan:
    """Find the usable tissue, unless a file of `outlines` gives it, and lay the grid over it."""
    require_tileable(slide, tiling)
    found = survey(slide, tiling, readers)
    if outlines:
        mask = read_outlines(slide, outlines, found.mask.shape, found.downsample)
        found = as_outlined(found, slide, mask)
    lattice = _Lattice(slide, tiling, found)
    kept, quality = _clean_tiles(found, lattice, tiling.min_tissue)
    if quality.tissue_lost > tiling.max_lost:
        kept, quality = np.zeros_like(kept), quality.model_copy(update={"declined": True})
    coords, size0 = lattice.corners(kept), round(tiling.tile_um / slide.mpp)
    gains = found.view.white_balance()
    notes = [slide.note, "tissue as outlined" if outlines else ""]
    notes += [] if gains is None else ["its yellowed glass was corrected to white"]
    return TilePlan(
        coords=coords,
        size0=size0,
        white_balance=gains,
        normaliser=_fit_stains(slide, tiling, coords, size0, gains),
        slide_mpp=slide.mpp,
        bounds=slide.bounds,
        thumbnail=_to_thumbnail(found.picture, cv2.INTER_AREA),
        mask=_to_thumbnail(found.mask, cv2.INTER_NEAREST_EXACT),
        tissue_mm2=float(found.tissue.sum() * found.pixel_mm2),
        quality=quality,
        note="; ".join(filter(None, notes)),
    )
