"""A slide, read in microns."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageCms

from coverslip.core.files import user_path
from coverslip.slides.cutting import Cutter, Tiles
from coverslip.slides.formats.opening import open_source
from coverslip.slides.scale import resolve_scale
from coverslip.slides.source import Box, SlideError, Source

MAX_SIDE_PX = 1_000_000
_MAX_ENLARGEMENT = 2.1
_MAX_REGION_PX = 250_000_000


class Slide:
    """An open slide, from `open_slide`. Coordinates give x first.

    Attributes:
        mpp: Microns per level-0 pixel.
        bounds: The scanned area, in level-0 pixels.
        note: What its user should know of how it is read, such as the focal plane chosen.
    """

    def __init__(
        self, source: Source, name: str, mpp: float | None = None, fallback_mpp: float | None = None
    ) -> None:
        self.source, self.name = source, name
        scale = resolve_scale(name, source.properties, mpp, fallback_mpp)
        self.mpp, self.note = scale.mpp, "; ".join(filter(None, [scale.note, *source.notes]))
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
        self.close()

    def close(self) -> None:
        self.source.close()

    @property
    def size_um(self) -> tuple[float, float]:
        """The width and height of the scanned area."""
        return self.bounds.width * self.mpp, self.bounds.height * self.mpp

    def __repr__(self) -> str:
        width, height = self.size_um
        return (
            f"<Slide {self.name}: {width / 1000:.3g} × {height / 1000:.3g} mm at"
            f" {self.mpp:.4g} µm per pixel>"
        )

    def read_region(
        self, x_um: float, y_um: float, width_um: float, height_um: float, mpp: float | None = None
    ) -> np.ndarray:
        """Read a rectangle as RGB pixels (height, width, 3). It is white beyond the scanned area.

        Args:
            x_um: Its left edge, from that of the scanned area, as in QuPath.
            y_um: Its top edge, likewise.
            width_um: Its width.
            height_um: Its height.
            mpp: Microns per pixel of the result; by default, the slide's own.

        Example:
            >>> slide.read_region(2000, 1500, 512, 256, mpp=2).shape  # doctest: +SKIP
            (128, 256, 3)
        """
        mpp, (whole_width, whole_height) = self.mpp if mpp is None else mpp, self.size_um
        asked = f"{self.name}: a region of {width_um:g} by {height_um:g} µm"
        if not (
            0 < mpp <= min(width_um, height_um) and width_um * height_um <= _MAX_REGION_PX * mpp**2
        ):
            raise SlideError(
                f"{asked} at mpp {mpp:g} is not 1 to {_MAX_REGION_PX:,} pixels. Change its size"
                f" or mpp."
            )
        if not (-width_um < x_um < whole_width and -height_um < y_um < whole_height):
            raise SlideError(
                f"{asked} at {x_um:g}, {y_um:g} is outside the slide's {whole_width:.0f} by"
                f" {whole_height:.0f} µm. Give microns, not pixels."
            )
        self.require_detail(mpp)
        # Pieces span whole level-0 pixels. Their size is chosen to keep the scale truest.
        scale, shape = mpp / self.mpp, (round(height_um / mpp), round(width_um / mpp))
        sides = range(64, 257) if scale <= 32 else range(8, 33)
        side = min(sides, key=lambda px: abs(round(px * scale) / (px * scale) - 1))
        corner = np.rint(np.array([x_um, y_um]) / self.mpp).astype(int) + self.bounds[:2]
        pixels, damaged = self._mosaic(corner, shape, scale, side)
        if damaged:
            raise SlideError(f"{asked} has parts that cannot be read. Copy or scan it again.")
        return pixels

    def _mosaic(
        self,
        corner: np.ndarray,
        shape: tuple[int, int],
        scale: float,
        side: int,
        icc: bool = False,
        readers: int = 1,
    ) -> tuple[np.ndarray, bool]:
        """Read an image in square pieces, in bounded memory. Also tells whether any is damaged."""
        rows, columns = (math.ceil(length / side) for length in shape)
        steps, size0 = np.indices((rows, columns)).reshape(2, -1).T[:, ::-1], round(side * scale)
        grid = np.rint(steps * side * scale).astype(np.int64) + corner
        batches = list(self.read_tiles(grid, size0, side, icc, readers))
        pieces = np.concatenate([batch.pixels for batch in batches])
        # A damaged upper level must not hide tissue that level 0 still holds.
        if len(damaged := np.flatnonzero(np.concatenate([batch.damaged for batch in batches]))):
            again = Cutter(self.source, size0, side, pyramid=False).cut(grid[damaged], readers)
            batches = list(self._coloured(again, icc))
            pieces[damaged] = np.concatenate([batch.pixels for batch in batches])
        whole = pieces.reshape(rows, columns, side, side, 3).swapaxes(1, 2)
        whole = whole.reshape(rows * side, columns * side, 3)
        return whole[: shape[0], : shape[1]].copy(), any(batch.damaged.any() for batch in batches)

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
        """Read the squares of `size0` pixels at `coords` in batches, resampled to `out_px`."""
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
        """Read the scanned area, `downsample` times smaller."""
        x, y, width, height = self.bounds
        shape = math.ceil(height / downsample), math.ceil(width / downsample)
        side = max(8, min(128, 8192 // downsample))
        return self._mosaic(np.array([x, y]), shape, downsample, side, icc, readers)[0]


def open_slide(
    path: Path | str, mpp: float | None = None, fallback_mpp: float | None = None
) -> Slide:
    """Open a slide, to be read in microns.

    Args:
        path: Its file, or the folder of an OME-Zarr image or of one DICOM series.
        mpp: Microns per pixel, in place of what its header says.
        fallback_mpp: The same, if its header says nothing.

    Example:
        >>> with open_slide("a.svs") as slide:  # doctest: +SKIP
        ...     pixels = slide.read_region(2000, 1500, 512, 512, mpp=0.5)
    """
    if not os.path.lexists(path := user_path(path)):
        raise SlideError(f"{path.name}: there is no such file in {path.parent.absolute()}.")
    source, name = open_source(path)
    try:
        return Slide(source, name, mpp, fallback_mpp)
    except SlideError:
        source.close()
        raise
