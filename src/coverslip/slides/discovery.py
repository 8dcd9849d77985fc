"""Finding slide files, and giving each slide an id."""

import numbers
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from coverslip.core.errors import CoverslipError, bulleted, format_list, suggest
from coverslip.core.files import user_path
from coverslip.core.hashing import digest, file_digest, files_below
from coverslip.core.output_folder import RECEIPTS, OutputFolder
from coverslip.core.progress import log
from coverslip.slides.formats import names, zarr_store
from coverslip.slides.formats.dicom_headers import INDEX, is_dicom
from coverslip.slides.formats.dicom_ids import dicom_slides
from coverslip.slides.formats.names import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from coverslip.slides.formats.names import SLIDE_SUFFIXES as SLIDE_SUFFIXES
from coverslip.slides.formats.names import name_fault as name_fault
from coverslip.slides.formats.names import printable as printable
from coverslip.slides.formats.opening import starts_as_slide

_MIN_SLIDE_BYTES = 1 << 20  # smaller files of unknown type get no warning


@dataclass(frozen=True)
class SlideFile:
    """A slide's id, the file or folder to open, its other files, and any stated pixel size."""

    id: str
    path: Path
    companions: tuple[Path, ...] = ()
    mpp: float | None = None
    fallback_mpp: float | None = None
    tile_size: int | None = None  # in level-0 pixels, for a bag that does not record it
    tissue: tuple[Path, str] | None = None  # outlines that replace the mask, and their hash
    backdrops: tuple[Path, ...] | None = None  # the slides with a bag's id, if any were looked for

    def digest(self, known: Mapping[Path, str] | None = None) -> str:
        """Hash the slide's content, using `known` file hashes where there are any."""
        known = known or {}
        if self.path.is_dir():
            return known.get(self.path) or content_digest(self.path)
        files = (self.path, *self.companions)
        return digest(sorted(known.get(path) or file_digest(path) for path in files))


def content_digest(path: Path) -> str:
    """Hash a file, or the folder of a Zarr store."""
    return zarr_store.store_digest(path) if path.is_dir() else file_digest(path)


def _is_dicom(path: Path) -> bool:
    finished = names.without_unusable_suffix(path)
    return names.may_be_dicom(finished) and is_dicom(finished)


def _is_slide_by_content(path: Path) -> bool:
    if path.is_dir():
        return zarr_store.may_hold_image(path)
    return _is_dicom(path) or (not path.suffix and starts_as_slide(path))


def of_kind(files: Iterable[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """Select the files with these extensions, including unfinished or compressed ones.

    If the extensions are those of slides, a slide that has none is known by its content.
    """
    present, slides = dict.fromkeys(files), set(SLIDE_SUFFIXES) <= set(suffixes)
    return [
        path
        for path in present
        if (inner := names.without_unusable_suffix(path)) == path or inner not in present
        if (inner.suffix.lower() in suffixes and not path.is_dir())
        or (slides and _is_slide_by_content(path))
    ]


def _companions(path: Path) -> tuple[Path, ...]:
    if path.is_dir():
        return tuple(zarr_store.store_files(path))
    if path.suffix.lower() == ".mrxs":
        return tuple(files_below(path.with_suffix("")))
    if path.suffix.lower() in names.HAMAMATSU_SUFFIXES:
        lines = path.read_text(errors="replace").splitlines()
        named = {line.partition("=")[2].strip() for line in lines}
        return tuple(sorted(file for file in path.parent.iterdir() if file.name in named))
    return ()


def group_slides(files: Iterable[Path]) -> list[SlideFile]:
    """Gather files into slides. An id is the file's name less its extension, except in DICOM."""
    dicom = {path: _is_dicom(path) for path in files}
    slides = [SlideFile(names.id_of(p), p, _companions(p)) for p in dicom if not dicom[p]]
    parts = {part for slide in slides for part in slide.companions}
    slides += [
        SlideFile(name, first, tuple(rest))
        for name, (first, *rest) in dicom_slides([path for path in dicom if dicom[path]])
    ]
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


def _may_be_slide(path: Path) -> bool:
    if path.suffix.lower() in names.COMPANION_SUFFIXES or path.name.upper() == INDEX:
        return False
    large = path.is_file() and path.stat().st_size >= _MIN_SLIDE_BYTES
    return large or starts_as_slide(path)


def slides_among(folder: Path, paths: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """Select the slides among a folder's files and stores. Warn of any other that may be one."""
    slides = of_kind(paths, suffixes)
    parts = {part for path in slides if not path.is_dir() for part in _companions(path)}
    others = sorted(set(paths).difference(slides, parts))
    if unknown := [path.relative_to(folder) for path in others if _may_be_slide(path)]:
        log.warning("Not read, as their extension is not a slide format: %s", format_list(unknown))
    if stores := [path.relative_to(folder) for path in others if path.is_dir()]:
        log.warning("Not read, as these Zarr stores hold no slide: %s", format_list(stores))
    return slides


def slides_below(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """List the files and stores below a folder that belong to slides."""
    if zarr_store.is_store(folder):
        return [folder]
    paths = without_results(zarr_store.with_whole_stores(folder, files_below(folder)))
    if broken := [path for path in paths if not path.suffix and not path.exists()]:
        raise CoverslipError(
            f"{format_list(broken)}: a link that leads nowhere, and may be to a folder of slides."
            f" Mount what it leads to, or remove it."
        )
    return slides_among(folder, paths, suffixes)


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
        path = path.parent if path.name.upper() == INDEX and path.is_file() else path
        found = slides_below(path, suffixes) if path.is_dir() else [path]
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
    stated = {name if name in ids else names.without_ome(name): stated[name] for name in stated}
    for name in stated.keys() - ids:
        raise CoverslipError(
            f"A pixel size is given for '{name}', which is not a slide here. {suggest(name, ids)}"
        )
    return [replace(s, mpp=stated.get(s.id), fallback_mpp=fallback) for s in slides]
