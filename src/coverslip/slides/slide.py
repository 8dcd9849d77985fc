"""A slide, read in microns."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
import openslide
import tifffile
from PIL import Image, ImageCms

from coverslip.slides import jpeg_source
from coverslip.slides.cutting import Cutter, Tiles
from coverslip.slides.discovery import UNSUPPORTED
from coverslip.slides.image_source import ImageSource
from coverslip.slides.ome import ome_properties
from coverslip.slides.openslide_source import OpenSlideSource
from coverslip.slides.scale import resolve_scale
from coverslip.slides.source import Box, SlideError, Source

MAX_SIDE_PX = 1_000_000
_MAX_ENLARGEMENT = 2.1


class Slide:
    """Reads squares of a slide at any scale. Coordinates are level-0 pixels, x first."""

    def __init__(
        self, source: Source, name: str, mpp: float | None = None, fallback_mpp: float | None = None
    ) -> None:
        self.source, self.name = source, name
        scale = resolve_scale(name, source.properties, mpp, fallback_mpp)
        self.mpp, self.note = scale.mpp, scale.note
        whole = Box(0, 0, source.levels[0].width, source.levels[0].height)
        if max(whole) > MAX_SIDE_PX:
            raise SlideError(f"{name}: a side of {max(whole):,} pixels is over {MAX_SIDE_PX:,}.")
        self.bounds = Box(
            *(
                int(source.properties.get(f"openslide.bounds-{key}", default))
                for key, default in whole._asdict().items()
            )
        )
        if not min(self.bounds[2:]):
            raise SlideError(f"{name}: it holds no scanned pixels. Scan or export it again.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    def require_detail(self, mpp: float) -> None:
        """Refuse to invent detail by enlarging a coarse scan."""
        if self.mpp > mpp * _MAX_ENLARGEMENT:
            raise SlideError(
                f"{self.name}: scanned at {self.mpp:.4g} µm per pixel, too coarse for tiles at"
                f" {mpp:g}. Rescan it, or use a coarser tile mpp."
            )

    def read_tiles(
        self, coords: np.ndarray, size0: int, out_px: int, icc: bool = False, readers: int = 1
    ) -> Iterator[Tiles]:
        """Batches of the `size0`-pixel squares at `coords`, in order, resampled to `out_px`."""
        return self._coloured(Cutter(self.source, size0, out_px).cut(coords, readers), icc)

    def _coloured(self, batches: Iterator[Tiles], icc: bool) -> Iterator[Tiles]:
        transform = None
        if icc and self.source.profile is not None:
            transform = ImageCms.buildTransform(
                self.source.profile,
                ImageCms.createProfile("sRGB"),
                "RGB",
                "RGB",
                ImageCms.Intent(ImageCms.getDefaultIntent(self.source.profile)),
            )
        for tiles in batches:
            if transform is not None:
                strip = Image.fromarray(tiles.pixels.reshape(-1, *tiles.pixels.shape[2:]))
                tiles.pixels[:] = np.asarray(transform.apply(strip)).reshape(tiles.pixels.shape)
            yield tiles

    def overview(self, downsample: int, icc: bool = False, readers: int = 1) -> np.ndarray:
        """The scanned area, `downsample` times smaller, read piece by piece in bounded memory."""
        x, y, width, height = self.bounds
        side = max(8, min(128, 8192 // downsample))
        step = side * downsample
        rows, columns = math.ceil(height / step), math.ceil(width / step)
        grid = np.indices((rows, columns)).reshape(2, -1).T[:, ::-1] * step + (x, y)
        batches = list(self.read_tiles(grid, step, side, icc, readers))
        pieces = np.concatenate([batch.pixels for batch in batches])
        # A damaged upper level must not hide tissue that level 0 still holds.
        damaged = np.flatnonzero(np.concatenate([batch.damaged for batch in batches]))
        if len(damaged):
            again = Cutter(self.source, step, side, pyramid=False).cut(grid[damaged], readers)
            pieces[damaged] = np.concatenate([batch.pixels for batch in self._coloured(again, icc)])
        whole = pieces.reshape(rows, columns, side, side, 3).swapaxes(1, 2)
        whole = whole.reshape(rows * side, columns * side, 3)
        return whole[: math.ceil(height / downsample), : math.ceil(width / downsample)].copy()


def _open_source(path: Path) -> Source:
    if advice := UNSUPPORTED.get(path.suffix.lower()):
        raise SlideError(f"{path.name}: this format cannot be read. {advice}.")
    try:
        if not path.stat().st_size:
            raise SlideError(f"{path.name}: the file is empty. Copy it again.")
        ome = ome_properties(path)
        vendor = openslide.OpenSlide.detect_format(path)
        if not vendor and path.suffix.lower() == ".mrxs":  # alone, it is a JPEG of a thumbnail
            raise SlideError(
                f"{path.name}: its pixels belong in the folder '{path.stem}' beside it, which is"
                " absent or has no Slidedat.ini. Copy the folder too."
            )
        kind = jpeg_source.JpegSource if vendor in jpeg_source.VENDORS else OpenSlideSource
        source = kind(path) if vendor else ImageSource(path)
        source.properties = {**source.properties, **ome}
        return source
    except Image.DecompressionBombError:
        raise SlideError(
            f"{path.name}: too large for a plain image. Convert it to a tiled TIFF."
        ) from None
    except (openslide.OpenSlideError, tifffile.TiffFileError, OSError) as error:
        raise SlideError(
            f"{path.name}: cannot be read as a slide or an image ({error}). Copy it again if it"
            " is incomplete, or export it as SVS or tiled TIFF."
        ) from None


def open_slide(
    path: Path | str, mpp: float | None = None, fallback_mpp: float | None = None
) -> Slide:
    """Open a slide. `mpp` overrides its pixel size; `fallback_mpp` serves if it has none."""
    source = _open_source(Path(path))
    try:
        return Slide(source, Path(path).name, mpp, fallback_mpp)
    except SlideError:
        source.close()
        raise
