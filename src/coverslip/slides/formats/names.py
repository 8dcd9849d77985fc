"""What the name of a file says of it."""

import os
import re
from pathlib import Path

from coverslip.slides.formats import dicom_headers

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff")
HAMAMATSU_SUFFIXES = (".vms", ".vmu")
_BIGTIFF = (".btf", ".tf2", ".tf8")
_VENDORS = (".avs", ".bif", ".czi", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide")
# Listed so that they fail by name and are not passed over in silence.
UNSUPPORTED = {
    ".kfb": "Convert it to SVS with KFBIO's converter",
    ".ozx": "It is a zipped OME-Zarr; unzip it into a folder",
    ".qptiff": "If it is brightfield, export it as OME-TIFF from QuPath",
    **dict.fromkeys((".isyntax", ".i2syntax"), "Export it as TIFF from Philips' viewer"),
    **dict.fromkeys((".mdsx", ".sdpc", ".tmap"), "Export it as SVS from the scanner's viewer"),
    **dict.fromkeys((".lif", ".nd2", ".oir", ".vsi", ".zvi"), "Export it as OME-TIFF from QuPath"),
}
SLIDE_SUFFIXES = (
    *IMAGE_SUFFIXES,
    *_BIGTIFF,
    *_VENDORS,
    *HAMAMATSU_SUFFIXES,
    *dicom_headers.SUFFIXES,
    ".zarr",
    *UNSUPPORTED,
)
# Files that are expected among slides, and so are passed over without a word.
COMPANION_SUFFIXES = (".csv", ".geojson", ".h5", ".html", ".json", ".tsv", ".txt", ".xlsx", ".xml")
# What may follow a slide's own extension, and why such a file cannot be used.
_UNUSABLE_SUFFIXES = dict.fromkeys(
    (".partial", ".part", ".crdownload", ".download", ".filepart", ".tmp"),
    "its download or copy has not finished. Finish it",
) | dict.fromkeys((".gz", ".zip", ".7z", ".bz2", ".xz", ".zst", ".tar"), "it is packed. Unpack it")
_COUNTER = re.compile(r"(i|im|img|image|p|pa|pat|s|se|ser|series|st|stu|study)?[-_]?0\d{2,}", re.I)


def printable(name: str) -> str:
    """Escape each byte of a file name that is not UTF-8, as in `\\xfc`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def name_fault(name: str) -> str:
    """Say why a file's name alone rules it out, or return an empty string."""
    if cause := _UNUSABLE_SUFFIXES.get(Path(name).suffix.lower()):
        return f"{printable(name)}: {cause}."
    if printable(name) != name:
        return f"{printable(name)}: its name is not UTF-8 text. Rename it."
    return ""


def without_unusable_suffix(path: Path) -> Path:
    """Give the name that an unfinished or packed file will have once it can be used."""
    return path.with_suffix("") if path.suffix.lower() in _UNUSABLE_SUFFIXES else path


def without_ome(name: str) -> str:
    """Strip `.ome`, which is the first half of an extension such as `.ome.tif`."""
    return re.sub(r"(?i)(?<=.)\.ome$", "", name)


def id_of(path: Path) -> str:
    """Give a file's name without its extension: `S0.ome.tif` is `S0`."""
    return printable(without_ome(without_unusable_suffix(path).stem))


def may_be_dicom(path: Path) -> bool:
    """Tell whether a name could be a DICOM file's, which may have no extension, or end in a UID."""
    suffix = path.suffix.lower()
    return suffix in (*dicom_headers.SUFFIXES, "", ".ima") or suffix[1:].isdigit()


def is_counter(name: str) -> bool:
    """Tell a name that an archive numbers afresh in each export, such as `IM000001`."""
    return bool(_COUNTER.fullmatch(name))
