"""DICOM slides: gathering files into series, and saying why a series cannot be read."""

from collections import Counter, defaultdict
from pathlib import Path

from coverslip.core.errors import format_list
from coverslip.slides.formats import names
from coverslip.slides.formats.colour import with_true_colour
from coverslip.slides.formats.dicom_headers import SUFFIXES, Instance, is_dicom, read_instance
from coverslip.slides.formats.openslide_source import OpenSlideSource
from coverslip.slides.source import SlideError, Source

Series = list[Instance]


def _instances_in(folder: Path) -> list[Instance]:
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    found = []
    for path in files:
        finished = names.without_unusable_suffix(path)
        if finished == path and names.may_be_dicom(path) and is_dicom(path):
            found.append(read_instance(path))
        elif finished == path or finished not in files:
            named = finished.suffix.lower() in SUFFIXES or names.is_counter(finished.name)
            found += [Instance(path)] if named and not path.is_dir() else []
    return found


def series_in(folder: Path) -> list[Series]:
    """Gather a folder's DICOM files by series.

    An unreadable file beside a lone series of several files is taken for a part of it, as it may
    be the finest level. Any other unreadable file stands alone.
    """
    by_uid: dict[str, Series] = defaultdict(list)
    for instance in _instances_in(folder):
        by_uid[instance.series].append(instance)
    broken, found = by_uid.pop("", []), list(by_uid.values())
    slides = [series for series in found if not series[0].other_kind]
    if len(slides) == 1 and (len(slides[0]) > 1 or names.is_counter(slides[0][0].path.stem)):
        slides[0] += broken
        return found
    return found + [[instance] for instance in broken]


def _require_readable(series: Series) -> None:
    if broken := [instance.path.name for instance in series if not instance.series]:
        raise SlideError(
            f"{format_list(broken, 3)} is unfinished, cut short or not DICOM. Copy it again."
        )
    if kind := series[0].other_kind:
        raise SlideError(f"it is DICOM {kind}, not a whole-slide image. Move it away.")
    levels = [instance for instance in series if instance.is_level]
    if not levels:
        raise SlideError(
            "it holds only a label or overview photograph, which is never read. Copy the rest of"
            " its series into the same folder."
        )
    if (planes := max(level.focal_planes for level in levels)) > 1:
        raise SlideError(
            f"it is a DICOM z-stack of {planes} focal planes, which OpenSlide does not read. Export"
            " one plane, or convert it to OME-TIFF."
        )
    present = Counter(level.concatenation for level in levels)
    for level in levels:
        if level.concatenation and (count := present[level.concatenation]) < max(level.parts, 2):
            raise SlideError(
                f"a level is split over {level.parts or 'several'} files, of which the folder has"
                f" {count}. Copy the rest."
            )


def open_dicom(path: Path) -> Source:
    """Open the series that a file belongs to, or the one series in a folder."""
    if path.is_dir():
        found = [series for series in series_in(path) if not series[0].other_kind]
    else:
        found = [s for s in series_in(path.parent) if any(i.path == path for i in s)]
        found = found or [[read_instance(path)]]
    if len(found) != 1:
        raise SlideError(
            f"it is a folder with {len(found)} DICOM slides, and not OME-Zarr. Name a slide's file."
        )
    _require_readable(found[0])
    finest = max(found[0], key=lambda instance: (instance.is_level, instance.width))
    source = with_true_colour(OpenSlideSource(finest.path))
    if finest.is_resampled:
        source.notes += ("its finest level is a resampled one, so a finer file may be missing",)
    return source
