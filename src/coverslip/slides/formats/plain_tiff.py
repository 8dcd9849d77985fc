"""Colour TIFF with no vendor's or OME header."""

from functools import partial

import numpy as np
import tifffile

from coverslip.slides.formats.colour import require_rgb, with_true_colour
from coverslip.slides.formats.scans import StoredImage, is_reduction, main_scan, open_scans
from coverslip.slides.formats.tiff_source import TiffSource
from coverslip.slides.source import Box, Source, mpp_properties

_MICRONS = {tifffile.RESUNIT.CENTIMETER: 10_000, tifffile.RESUNIT.INCH: 25_400}
_COLOUR = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
_LONGEST_NAME = 40  # a longer description is a header, in which any word may occur


def _is_colour(page: tifffile.TiffPage) -> bool:
    return page.photometric in _COLOUR and page.bitspersample == 8 and page.samplesperpixel >= 3


def _name(page: tifffile.TiffPage) -> str:
    description = page.description if len(page.description) <= _LONGEST_NAME else ""
    return f"{page.tags.valueof('PageName', '')} {description}"


def _pixel_size(page: tifffile.TiffPage, tag: str) -> float | None:
    """An untiled page's resolution describes a printout, so it is not read."""
    pixels, units = page.tags.valueof(tag, (0, 1))[:2]
    microns = _MICRONS.get(page.resolutionunit)  # type: ignore[call-overload]
    return microns * units / pixels if microns and pixels and page.is_tiled else None


def _size(page: tifffile.TiffPage) -> tuple[int, int]:
    return page.imagewidth, page.imagelength


def _scanned_area(page: tifffile.TiffPage) -> dict[str, str]:
    """Bound the tiles that a sparse page stores, as OpenSlide and so QuPath do."""
    if not page.is_tiled or all(page.databytecounts):
        return {}
    side, size = np.array([page.tilewidth, page.tilelength]), np.array(_size(page))
    columns, rows = -(-size // side)
    stored = np.argwhere(np.reshape(page.databytecounts, (-1, rows, columns)).any(axis=0).T)
    box = Box(0, 0, 0, 0)
    if len(stored):
        start, end = stored.min(axis=0) * side, np.minimum((stored.max(axis=0) + 1) * side, size)
        box = Box(*start.tolist(), *(end - start).tolist())
    return {f"openslide.bounds-{key}": str(value) for key, value in box._asdict().items()}


def _open(page: tifffile.TiffPage, others: list[tifffile.TiffPage]) -> Source:
    """Open a page, with its SubIFDs and the other pages that are its pyramid."""
    levels = {_size(page): page}
    for other in [*(sub.aspage() for sub in page.pages or ()), *others]:
        if (
            (other.is_subifd or (other.is_tiled and other.is_reduced))
            and _is_colour(other)
            and is_reduction(_size(other), _size(page))
        ):
            levels.setdefault(_size(other), other)
    sizes = mpp_properties(_pixel_size(page, "XResolution"), _pixel_size(page, "YResolution"))
    pyramid = [[levels[size]] for size in sorted(levels, reverse=True)]
    return with_true_colour(TiffSource(pyramid, sizes | _scanned_area(page)))


def open_plain_tiff(tiff: tifffile.TiffFile) -> Source | None:
    """Open a TIFF's main scan; None if it is a lone untiled picture, or is not 8-bit colour.

    Nothing says whether a second page is another region or another focal plane, so none is read.
    """
    pages, unnamed = [page.aspage() for page in tiff.pages], list[tifffile.TiffPage]()
    images = [
        StoredImage(
            _name(page),
            *_size(page),
            None if page.is_reduced else _pixel_size(page, "XResolution"),
            False,
            partial(_open, page, unnamed),
        )
        for page in pages
    ]
    unnamed += [p for p, image in zip(pages, images, strict=True) if not image.named_as_photograph]
    main = pages[images.index(main_scan(images))]
    if main is pages[0] and not (main.is_tiled and _is_colour(main)):
        return None
    require_rgb(3 if _is_colour(main) else main.samplesperpixel, main.dtype)
    return open_scans(images, regions=False)
