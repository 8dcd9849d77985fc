"""Telling the scans of tissue in a file from its photographs, which may show a patient's name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from coverslip.core.errors import format_list
from coverslip.slides.formats import names
from coverslip.slides.formats.regions import RegionsSource
from coverslip.slides.source import SlideError, Source

_PHOTOGRAPH = re.compile(
    r"(?<![a-z])(slide)?(label|macro|overview|thumbnail|preview|barcode)(s|image|img)?(?![a-z])"
)
# In a file's name the word must come last, as in `S0_label` or `S0_label (1)`.
_PHOTOGRAPH_FILE = re.compile(
    r"(?<![a-z])(?:slide)?(label|macro|overview|preview|barcode)([-_ ]?(image|img))?( ?\(\d+\))?$"
)
_FILE_NAME = re.compile(r".*\.[a-z][a-z0-9]{1,6}\b")  # Bio-Formats puts it before an image's name
_COARSEST_SCAN_MPP = 1.0  # no camera that sees a whole label is this fine
_LARGEST_PHOTOGRAPH_PX = 4_000_000


def _photograph_kind(stem: str, area: int, mpp: float | None) -> str:
    """Say which photograph a file's name means, or return an empty string.

    A large image with a microscope's pixel size is a scan whatever its name, since `macro` may
    mean a macrometastasis.
    """
    found = _PHOTOGRAPH_FILE.search(stem.lower())
    is_scan = mpp and mpp < _COARSEST_SCAN_MPP and area > _LARGEST_PHOTOGRAPH_PX
    return found[1] if found and not is_scan else ""


@dataclass(frozen=True)
class StoredImage:
    """One of the images in a file, as its header describes it. `open` may refuse it."""

    name: str
    width: int
    height: int
    mpp: float | None
    has_pyramid: bool
    open: Callable[[], Source]

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def named_as_photograph(self) -> bool:
        name = self.name.lower().strip()
        if own := _FILE_NAME.sub("", name):
            return bool(_PHOTOGRAPH.search(own))
        return bool(_photograph_kind(names.id_of(Path(name)), self.area, self.mpp))


def is_reduction(small: tuple[int, int], large: tuple[int, int]) -> bool:
    """Tell whether a width and height could be a coarser pyramid level of another."""
    factor = max(large) / max(small)
    return factor > 1.2 and abs(min(large) / factor - min(small)) <= 2


def require_not_photograph(slide_id: str, source: Source) -> None:
    """Refuse a photograph that was saved as a file of its own."""
    size, mpp = source.levels[0], source.properties.get("openslide.mpp-x")
    if kind := _photograph_kind(slide_id, size.width * size.height, float(mpp or 0)):
        raise SlideError(
            f"it is named as the {kind} photograph, which may show a patient's name and is"
            " never used. Move it away or, if it is a scan, rename it."
        )


def _is_region(image: StoredImage, main: StoredImage) -> bool:
    """Tell whether an image is more tissue. A converter may copy the pixel size to a photograph."""
    return (
        image.mpp is not None
        and main.mpp is not None
        and abs(image.mpp / main.mpp - 1) <= 0.01
        and image.has_pyramid == main.has_pyramid
        and image.area > min(_LARGEST_PHOTOGRAPH_PX, 0.01 * main.area)
        and (image.has_pyramid or not _is_copy(image, main))
    )


def _is_copy(image: StoredImage, main: StoredImage) -> bool:
    return is_reduction((image.width, image.height), (main.width, main.height))


def main_scan(images: Sequence[StoredImage]) -> StoredImage:
    """Choose the largest image that has a microscope's pixel size, or else the largest of all."""
    possible = [image for image in images if not image.named_as_photograph]
    if not possible:
        raise SlideError(
            "its images are all named as label or overview photographs, which are never read."
            " Export the scan of the tissue."
        )
    return max(possible, key=lambda i: (bool(i.mpp and i.mpp < _COARSEST_SCAN_MPP), i.area))


def open_scans(images: Sequence[StoredImage], regions: bool = True) -> Source:
    """Open a file's scans of tissue as one source, and note what else may have been tissue.

    With `regions=False`, only the main scan is read.
    """
    main, scans, unread = main_scan(images), [], []
    for number, image in enumerate(images, 1):
        if image.named_as_photograph:
            continue
        if image is main or (regions and _is_region(image, main)):
            scans.append(image.open())
        elif not _is_copy(image, main):
            # Images are numbered, since a name is free text and may be a patient's.
            scale = f" of {image.mpp:.3g} µm" if image.mpp else ""
            unread.append(f"{number} ({image.width} × {image.height} pixels{scale})")
    source = scans[0] if len(scans) == 1 else RegionsSource(scans)
    if unread:
        source.notes += (f"not read, as unlike its main scan: image {format_list(unread, 3)}",)
    return source
