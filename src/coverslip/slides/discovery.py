"""Finding slide files, and giving each slide an id."""

import numbers
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import openslide

from coverslip.core.errors import CoverslipError, bulleted, format_list, suggest
from coverslip.core.files import user_path
from coverslip.core.hashing import digest, file_digest, files_below
from coverslip.core.output_folder import RECEIPTS, OutputFolder
from coverslip.core.progress import log

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff")
_OPENSLIDE = (".avs", ".bif", ".czi", ".dcm", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide")
_HAMAMATSU = (".vms", ".vmu")
# Listed so that they fail by name and are not passed over in silence.
UNSUPPORTED = {
    ".isyntax": "Export it as TIFF from Philips' viewer",
    ".kfb": "Convert it to SVS with KFBIO's converter",
    ".qptiff": "If it is brightfield, export it as OME-TIFF from QuPath",
    ".sdpc": "Export it as SVS from the scanner's viewer",
    ".vsi": "Export it as OME-TIFF from QuPath",
}
SLIDE_SUFFIXES = IMAGE_SUFFIXES + _OPENSLIDE + _HAMAMATSU + tuple(UNSUPPORTED)
# What may follow a slide's own extension, and why such a file cannot be used.
_UNUSABLE_SUFFIXES = dict.fromkeys(
    (".partial", ".part", ".crdownload", ".download", ".filepart", ".tmp"),
    "its download or copy has not finished. Finish it",
) | dict.fromkeys((".gz", ".zip", ".7z", ".bz2", ".xz", ".zst"), "it is packed. Unpack it")
_MIN_SLIDE_BYTES = 1 << 20  # smaller files of unknown type get no warning
_COMPANION_SUFFIXES = (".csv", ".geojson", ".h5", ".html", ".json", ".tsv", ".txt", ".xlsx", ".xml")


@dataclass(frozen=True)
class SlideFile:
    """A slide's id, the file to open, its other files, and any pixel size that the user gave."""

    id: str
    path: Path
    companions: tuple[Path, ...] = ()
    mpp: float | None = None
    fallback_mpp: float | None = None
    tile_size: int | None = None  # in level-0 pixels, for a bag that does not record it
    tissue: tuple[Path, str] | None = None  # outlines that replace the mask, and their hash

    def digest(self, known: Mapping[Path, str] | None = None) -> str:
        """Hash the slide's content, using `known` file hashes where there are any."""
        files = (self.path, *self.companions)
        return digest(sorted((known or {}).get(path) or file_digest(path) for path in files))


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


def _strip_unusable_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _UNUSABLE_SUFFIXES else path


def of_kind(files: Iterable[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """Select the files with these extensions, including unfinished or compressed ones."""
    present = dict.fromkeys(files)
    return [
        path
        for path in present
        if (inner := _strip_unusable_suffix(path)).suffix.lower() in suffixes
        and (inner == path or inner not in present)
    ]


def _companions(path: Path) -> tuple[Path, ...]:
    if path.suffix.lower() == ".mrxs":
        return tuple(files_below(path.with_suffix("")))
    if path.suffix.lower() in _HAMAMATSU:
        lines = path.read_text(errors="replace").splitlines()
        named = {line.partition("=")[2].strip() for line in lines}
        return tuple(sorted(file for file in path.parent.iterdir() if file.name in named))
    return ()


def _dicom_slides(files: list[Path]) -> list[SlideFile]:
    """Make a slide of each series. A multi-file series alone in a folder takes its name."""
    series: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in sorted(
        f for folder in {p.parent for p in files} for f in folder.glob("*.[dD][cC][mM]")
    ):
        try:
            with openslide.OpenSlide(path) as slide:
                series[path.parent, slide.properties["dicom.SeriesInstanceUID"]].append(path)
        except (openslide.OpenSlideError, KeyError):
            series[path.parent, path.name].append(path)  # fails by name when it is opened
    folders = [folder for folder, _ in series]
    return [
        SlideFile(
            first.resolve().parent.name
            if rest and folders.count(first.parent) == 1
            else first.stem,
            first,
            tuple(rest),
        )
        for first, *rest in series.values()
        if {first, *rest} & set(files)
    ]


def group_slides(files: Iterable[Path]) -> list[SlideFile]:
    """Gather files into slides. An id is the file name less its last extension."""
    files = list(files)
    slides = [
        SlideFile(printable(_strip_unusable_suffix(path).stem), path, _companions(path))
        for path in files
        if path.suffix.lower() != ".dcm"
    ]
    parts = {part for slide in slides for part in slide.companions}
    slides += _dicom_slides([path for path in files if path.suffix.lower() == ".dcm"])
    return sorted((s for s in slides if s.path not in parts), key=lambda s: (s.id, s.path))


def clashing_ids(slides: Iterable[SlideFile]) -> list[str]:
    """Return a message for each id that two files share, ignoring letter case."""
    by_id = defaultdict(list)
    for slide in slides:
        by_id[slide.id.casefold()].append(slide)
    return [
        f"the slide id '{same[0].id}' belongs to {' and '.join(str(s.path) for s in same)}."
        " Rename or remove one."
        for same in by_id.values()
        if len(same) > 1
    ]


def without_results(files: list[Path]) -> list[Path]:
    """Drop the files that Coverslip wrote, since its pictures would be mistaken for slides."""
    roots = {root for parent in {path.parent for path in files} for root in (parent, parent.parent)}
    written = {
        root / name
        for root in roots
        if (root / RECEIPTS).is_dir()
        for receipt in OutputFolder(root).receipts()
        for name in receipt.files
    }
    return [path for path in files if path not in written]


def _slides_below(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    files = without_results(files_below(folder))
    slides = of_kind(files, suffixes)
    parts = {part for path in slides for part in _companions(path)}
    others = sorted(set(files).difference(slides, parts))
    if broken := [path for path in others if not path.suffix and not path.exists()]:
        raise CoverslipError(
            f"{format_list(broken)}: a link that leads nowhere, and may be to a folder of slides."
            f" Mount what it leads to, or remove it."
        )
    if unknown := [
        path.relative_to(folder)
        for path in others
        if path.suffix.lower() not in _COMPANION_SUFFIXES
        and path.exists()
        and path.stat().st_size >= _MIN_SLIDE_BYTES
    ]:
        log.warning("Not read, as their extension is not a slide format: %s", format_list(unknown))
    return slides


def find_slides(
    paths: Iterable[Path | str] | Path | str,
    slide_mpp: float | Mapping[str, float] | None = None,
    suffixes: tuple[str, ...] = SLIDE_SUFFIXES,
) -> list[SlideFile]:
    """Find the slides among the given files and below the given folders.

    `slide_mpp` maps a slide id to its pixel size, overriding the header. A single number, or the
    id `*`, serves only the slides whose header has no usable one.
    """
    given = [user_path(p, "A slide") for p in ([paths] if isinstance(paths, str | Path) else paths)]
    files: dict[Path, None] = {}
    for path in given:
        if not path.exists():
            hint = " For a pattern, give what `glob.glob` finds." if "*" in path.name else ""
            raise CoverslipError(f"{path} does not exist.{hint}")
        found = _slides_below(path, suffixes) if path.is_dir() else [path]
        files |= dict.fromkeys(file.absolute() for file in found)
    slides = group_slides(files)
    if not slides:
        where = ", ".join(map(str, given))
        raise CoverslipError(f"No slides in {where}; looked for {' '.join(suffixes)}.")
    if clashes := clashing_ids(slides):
        raise CoverslipError(bulleted("Slide ids must be unique:", clashes))
    stated = dict(slide_mpp) if isinstance(slide_mpp, Mapping) else {"*": slide_mpp}
    for value in stated.values():
        if value is not None and not (isinstance(value, numbers.Real) and value > 0):
            raise CoverslipError(f"The pixel size {value!r} is not a number of microns above 0.")
    fallback = stated.pop("*", None)
    ids = [slide.id for slide in slides]
    for name in stated.keys() - ids:
        raise CoverslipError(
            f"A pixel size is given for '{name}', which is not a slide here. {suggest(name, ids)}"
        )
    return [replace(s, mpp=stated.get(s.id), fallback_mpp=fallback) for s in slides]
