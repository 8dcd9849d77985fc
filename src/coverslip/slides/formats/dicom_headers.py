"""What the header of a DICOM file says of the slide that it belongs to."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from coverslip.core.hashing import file_stamp

SUFFIXES = (".dcm", ".dicom")
INDEX = "DICOMDIR"
_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
_LAST_TAG = 0x0048_0303  # after it come the positions of the frames, and the pixels


@dataclass(frozen=True)
class Instance:
    """One DICOM file. `series` is empty if its header cannot be read.

    Attributes:
        other_kind: What it holds, if that is not a whole-slide image.
        is_level: Whether it is a level of the pyramid, and not a photograph.
        is_resampled: Whether it says that it was made from a finer level.
        container: The identifier on the glass slide.
        concatenation: The identifier shared by the files over which one level is split.
        parts: The number of those files, if it is recorded.
    """

    path: Path
    series: str = ""
    uid: str = ""
    other_kind: str = ""
    is_level: bool = False
    is_resampled: bool = False
    width: int = 0
    focal_planes: int = 1
    container: str = ""
    concatenation: str = ""
    parts: int = 0


def is_dicom(path: Path) -> bool:
    """Tell a DICOM file by its extension or, as archives give it none, by its first bytes."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if path.name.upper() == INDEX or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


@lru_cache(maxsize=65_536)
def _parse(path: Path, _stamp: tuple[int, ...]) -> Instance:
    from pydicom.filereader import read_partial

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        header = read_partial(file, lambda tag, *_: tag > _LAST_TAG)
        is_slide = header.SOPClassUID == _SLIDE_CLASS
        return Instance(
            path,
            series=header.SeriesInstanceUID,
            uid=header.get("SOPInstanceUID", ""),
            other_kind="" if is_slide else header.SOPClassUID.name,
            is_level=is_slide and "VOLUME" in header.ImageType,
            is_resampled=is_slide and "RESAMPLED" in header.ImageType,
            width=header.TotalPixelMatrixColumns if is_slide else 0,
            focal_planes=header.get("TotalPixelMatrixFocalPlanes") or 1,
            container=header.get("ContainerIdentifier") or "",
            concatenation=header.get("ConcatenationUID") or "",
            parts=header.get("InConcatenationTotalNumber") or 0,
        )


def read_instance(path: Path) -> Instance:
    """Read a file's header, once for as long as the file stays the same."""
    try:
        return _parse(path, tuple(file_stamp(path)))
    except Exception:  # pydicom raises whatever a cut or garbled header happens to cause
        return Instance(path)
