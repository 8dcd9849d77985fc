"""Decoding a TIFF page's JPEG tiles directly, at reduced scale where that is enough."""

import os

import cv2
import numpy as np
import simplejpeg
import tifffile

_START = b"\xff\xd8"
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
_ADOBE_TRANSFORM = {tifffile.PHOTOMETRIC.RGB: b"\x00", tifffile.PHOTOMETRIC.YCBCR: b"\x01"}
# A decoder's doubling of the colour planes, followed by a mean of 2 by 2 pixels.
_CHROMA_KERNEL = np.array([1 / 8, 3 / 4, 1 / 8], np.float32)


def _strip_header(jpeg: bytes) -> bytes:
    """Strip a JPEG stream's start marker and any JFIF segment, which would force YCbCr."""
    if jpeg[2:4] == b"\xff\xe0":
        return jpeg[4 + int.from_bytes(jpeg[4:6]) :]
    return jpeg[2:]


def _soften_colour(pixels: np.ndarray) -> np.ndarray:
    """Make a half-scale decode of 4:2:0 JPEG like a full decode that is then halved.

    At half scale the colour planes need no enlarging, so they come out sharper than any other
    reader gives them, and an encoder can tell a 40x scan from a 20x one by that.
    """
    sharp = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)
    soft = cv2.sepFilter2D(
        sharp, -1, _CHROMA_KERNEL, _CHROMA_KERNEL, borderType=cv2.BORDER_REPLICATE
    )
    soft[..., 0] = sharp[..., 0]
    return cv2.cvtColor(soft, cv2.COLOR_YCrCb2RGB)


def has_jpeg_tiles(page: tifffile.TiffPage) -> bool:
    """Tell whether `JpegTiles` can decode a page."""
    return (
        page.is_tiled
        and page.compression == tifffile.COMPRESSION.JPEG
        and page.photometric in _ADOBE_TRANSFORM
        and page.planarconfig == tifffile.PLANARCONFIG.CONTIG
        and page.shape[2:] == (3,)
    )


class JpegTiles:
    """The tiles of one page, in a file that stays open."""

    def __init__(self, page: tifffile.TiffPage | tifffile.TiffFrame) -> None:
        layout = page.keyframe
        assert layout is not None
        # TIFF keeps the colour space and the tables outside the tiles; the decoder needs them in.
        tables = _strip_header(page.jpegtables)[:-2] if page.jpegtables else b""
        transform = _ADOBE_TRANSFORM[tifffile.PHOTOMETRIC(layout.photometric)]
        self._header = _START + _ADOBE + transform + tables
        self._offsets, self._lengths = page.dataoffsets, page.databytecounts
        self._width, self._height = layout.tilewidth, layout.tilelength
        self._columns = -(-layout.imagewidth // layout.tilewidth)
        self._file = page.parent.filehandle

    def decode(self, column: int, row: int, shrink: int) -> np.ndarray | None:
        """Decode a tile `shrink` times smaller; None if it is absent, damaged or of an odd size."""
        height, width = self._height // shrink, self._width // shrink
        index, descriptor = row * self._columns + column, self._file.fileno()
        try:
            tile = os.pread(descriptor, self._lengths[index], self._offsets[index])
            jpeg = self._header + _strip_header(tile)
            *_, colours, subsampling = simplejpeg.decode_jpeg_header(jpeg)
            if colours == "RGB" and subsampling != "444":  # only YCbCr is ever subsampled
                jpeg = jpeg.replace(_ADOBE + b"\x00", _ADOBE + b"\x01", 1)
            pixels = simplejpeg.decode_jpeg(jpeg, min_height=height, min_width=width)
        except ValueError, LookupError:
            return None
        if pixels.shape[:2] != (height, width):
            return None
        return _soften_colour(pixels) if (shrink, subsampling) == (2, "420") else pixels
