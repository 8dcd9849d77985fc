"""Choosing the reader of a file, and giving the true cause when there is none."""

import struct
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import openslide
import tifffile
from PIL import Image

from coverslip.slides.formats import names
from coverslip.slides.formats.aperio import AperioSource
from coverslip.slides.formats.colour import with_true_colour
from coverslip.slides.formats.dicom import open_dicom
from coverslip.slides.formats.dicom_headers import is_dicom
from coverslip.slides.formats.dicom_ids import path_in_case
from coverslip.slides.formats.image_source import ImageSource
from coverslip.slides.formats.leica import open_leica
from coverslip.slides.formats.ome_tiff import open_ome_tiff
from coverslip.slides.formats.openslide_source import OpenSlideSource
from coverslip.slides.formats.plain_tiff import open_plain_tiff
from coverslip.slides.formats.scans import require_not_photograph
from coverslip.slides.formats.tiff_damage import is_cut_short
from coverslip.slides.formats.zarr_store import is_store
from coverslip.slides.source import SlideError, Source

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CZI_START = b"ZISR"
# What the libraries raise on a header that is cut short or garbled.
_UNREADABLE = (
    openslide.OpenSlideError,
    OSError,
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    RuntimeError,
    struct.error,
)


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def starts_as_slide(path: Path) -> bool:
    """Tell whether a file, whatever its name, starts as a TIFF, CZI or DICOM file does."""
    try:
        return path.is_file() and (
            _first_bytes(path) in (*_TIFF_STARTS, _CZI_START) or is_dicom(path)
        )
    except OSError:
        return False


def _through_tifffile[T: (Source, Source | None)](
    path: Path, reader: Callable[[tifffile.TiffFile], T]
) -> T:
    with ExitStack() as stack:
        # A header must not lead to other files: they are not hashed, and may be anywhere.
        tiff = stack.enter_context(tifffile.TiffFile(path, _multifile=False))
        if is_cut_short(tiff):
            raise SlideError("it is a TIFF that is cut short. Copy it again.")
        if (source := reader(tiff)) is not None:
            stack.pop_all()  # the source closes the file
        return source


def _open_unbranded_tiff(tiff: tifffile.TiffFile) -> Source | None:
    if tiff.is_ome:
        return open_ome_tiff(tiff)
    if tiff.is_scn:
        return open_leica(tiff)
    # The header is written last, and without it the label cannot be told from the tissue.
    if Path(tiff.filename.lower()).stem.endswith(".ome"):
        raise SlideError(
            "it has no OME header, as when a copy or a conversion stops early. Copy it again or,"
            " if it is a plain TIFF, take '.ome' out of its name."
        )
    return open_plain_tiff(tiff)


def _open_branded(path: Path, vendor: str) -> Source:
    try:
        return with_true_colour(AperioSource(path)) if vendor == "aperio" else OpenSlideSource(path)
    except openslide.OpenSlideError as error:
        if vendor == "zeiss":
            from coverslip.slides.formats.czi import open_czi  # czifile imports much of SciPy

            return open_czi(path)
        if vendor == "leica":
            return _through_tifffile(path, open_leica)
        if vendor == "ventana" and "direction" in str(error):
            raise SlideError(
                f"it is a Ventana BIF whose overlapping tiles cannot be stitched ({error}). Export"
                " it as TIFF or DICOM from the scanner's software."
            ) from None
        if "support" in str(error).lower():
            raise SlideError(
                f"OpenSlide does not read this kind of {vendor.title()} file ({error}). Export it"
                " as SVS or OME-TIFF."
            ) from None
        raise


def _open(path: Path) -> Source:
    if path.is_dir() and is_store(path):
        from coverslip.slides.formats.ome_zarr import open_ome_zarr  # zarr is slow to import

        return open_ome_zarr(path)
    if advice := names.UNSUPPORTED.get(path.suffix.lower()):
        raise SlideError(f"this format cannot be read. {advice}.")
    if path.is_dir() or (names.may_be_dicom(path) and is_dicom(path)):
        return open_dicom(path)
    if not (start := _first_bytes(path)):
        raise SlideError("the file is empty. Copy it again.")
    vendor = openslide.OpenSlide.detect_format(path)
    if not vendor and path.suffix.lower() == ".mrxs":  # alone, it is a JPEG of a thumbnail
        raise SlideError(
            f"its pixels belong in the folder '{path.stem}' beside it, which is absent or has no"
            " Slidedat.ini. Copy the folder too."
        )
    unbranded = vendor in (None, "generic-tiff") and start in _TIFF_STARTS
    if unbranded and (source := _through_tifffile(path, _open_unbranded_tiff)):
        return source
    return _open_branded(path, vendor) if vendor else ImageSource(path)


def open_source(path: Path) -> tuple[Source, str]:
    """Open a slide's file or folder. Also return the name by which messages call it."""
    name = path.name
    if dicom := names.may_be_dicom(path) and is_dicom(path):  # its own name is often only a number
        name = names.printable(path_in_case(path))
    try:
        with ExitStack() as stack:
            source = stack.enter_context(closing(_open(path)))
            if not dicom:  # whose header says what is a photograph
                require_not_photograph(names.id_of(path), source)
            stack.pop_all()
        return source, name
    except SlideError as error:
        cause = str(error)
    except Image.DecompressionBombError:
        cause = "too large for a plain image. Convert it to a tiled TIFF."
    except _UNREADABLE as error:
        cause = (
            f"cannot be read as a slide or an image ({error}). Copy it again if it is incomplete,"
            " or export it as SVS or tiled TIFF."
        )
    raise SlideError(f"{name}: {cause}")
