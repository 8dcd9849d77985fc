"""Writing an image as a tiled JPEG pyramid that OpenSlide opens."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import tifffile

from coverslip.core.files import atomic

_TILE_PX = 256


def jpeg_tiles(image: np.ndarray) -> Iterator[bytes]:
    """Yield an image's JPEG storage tiles, row by row."""
    padding = [(0, -side % _TILE_PX) for side in image.shape[:2]]
    image = np.pad(image, [*padding, (0, 0)], mode="edge")
    for y in range(0, image.shape[0], _TILE_PX):
        for x in range(0, image.shape[1], _TILE_PX):
            tile = np.ascontiguousarray(image[y : y + _TILE_PX, x : x + _TILE_PX])
            yield simplejpeg.encode_jpeg(tile, 80, colorsubsampling="420")


def write_pyramid(
    path: Path, image: np.ndarray, mpp: float, downsamples: Sequence[float] = (1, 4)
) -> None:
    """Write RGB pixels of `mpp` microns, with a level for each downsample."""
    with atomic(path) as scratch, tifffile.TiffWriter(scratch) as tiff:
        for downsample in downsamples:
            size = [round(side / downsample) for side in image.shape[1::-1]]
            level = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
            tiff.write(
                jpeg_tiles(level),
                shape=level.shape,
                dtype=np.uint8,
                tile=(_TILE_PX, _TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                subfiletype=int(downsample > 1),
                resolution=(10_000 / mpp / downsample,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )
