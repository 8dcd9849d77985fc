"""Finding the damage in a TIFF that tifffile would only log, and fill in."""

import logging
import operator

import numpy as np
import tifffile

Page = tifffile.TiffPage | tifffile.TiffFrame

_JPEG_END = b"\xff\xd9"  # of JPEG 2000 too
_JPEG_COMPRESSIONS = (7, 33003, 33004, 33005, 34712)

# Its lines name no slide, and each fault that matters gets a message here or in a reader.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def _lacks_pixels(page: Page) -> bool:
    offsets, lengths = page.dataoffsets, page.databytecounts
    if not offsets or len(offsets) != len(lengths):  # a copy has left zeros in place of its tags
        return True
    return max(map(operator.add, offsets, lengths, strict=True)) > page.parent.filehandle.size


def is_cut_short(tiff: tifffile.TiffFile) -> bool:
    """Tell whether a file ends before its pages do. What is left may be only its label."""
    if not tiff.pages or _lacks_pixels(tiff.pages.first) or _lacks_pixels(tiff.pages[-1]):
        return True
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)


def was_filled_in(layout: tifffile.TiffPage, stored: bytes, decoded: np.ndarray) -> bool:
    """Tell whether a tile or strip stopped early, so that its last pixels were made up."""
    if layout.compression in _JPEG_COMPRESSIONS:
        return stored.rfind(_JPEG_END) < 0
    if layout.compression in tifffile.TIFF.IMAGE_COMPRESSIONS or layout.fillorder != 1:
        return False
    last = decoded[0, -1, -2:]
    if (last != last[0]).any():  # padding is flat, which spares most a second decompression
        return False
    return len(tifffile.TIFF.DECOMPRESSORS[layout.compression](stored)) < decoded.nbytes
