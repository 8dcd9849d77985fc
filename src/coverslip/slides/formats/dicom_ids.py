"""Finding DICOM slides in the folders that archives export, and naming them."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from coverslip.core.errors import format_list
from coverslip.core.progress import log
from coverslip.slides.formats import names
from coverslip.slides.formats.dicom import Series, series_in
from coverslip.slides.formats.dicom_headers import INDEX, SUFFIXES

_GENERIC_FOLDERS = ("dcm", "dicom", "dicomobj", "images")
_EXPORT_DEPTH = 6


def _located(path: Path) -> Path:
    """Resolve a file's folder alone. The file itself may be a link into DVC's cache."""
    return path.parent.resolve() / path.name


def _folders_above(path: Path) -> list[Path]:
    """List the folders above a file, nearest first, without those with a name such as DICOM."""
    parents = _located(path).parents
    return [p for p in parents if p.name.lower() not in _GENERIC_FOLDERS] or [parents[0]]


def _has_extension(path: Path) -> bool:
    return names.without_unusable_suffix(path).suffix.lower() in SUFFIXES


def _export_folder(path: Path) -> Path | None:
    """Find the folder whose DICOMDIR lists a file. The standard gives such a file no extension."""
    folders = () if _has_extension(path) else _located(path).parents[:_EXPORT_DEPTH]
    return next((folder for folder in folders if (folder / INDEX).exists()), None)


def _case_folder(path: Path) -> Path:
    """Find the nearest folder that a person named, at or above any export that holds a file."""
    export = _export_folder(path)
    folders = _folders_above(export / INDEX if export else path)
    return next((folder for folder in folders if not names.is_counter(folder.name)), folders[0])


def path_in_case(path: Path) -> str:
    """Give a file's path from the folder that names its case, as in `CASE-0/DICOM/000001.dcm`."""
    return _located(path).relative_to(_case_folder(path).parent).as_posix()


def _plain_id(series: Series, alone: bool) -> str:
    path = series[0].path
    if alone and (len(series) > 1 or names.is_counter(path.name)):
        return _folders_above(path)[0].name
    return names.id_of(path) if _has_extension(path) else path.name


def _ids_within(case: Path, slides: list[Series]) -> list[str]:
    """Name a case's slides after its folder, adding the glass slide's identifier if need be."""
    if len(slides) == 1:
        return [case.name]
    labels = [re.sub(r"[^\w.-]+", "-", series[0].container) for series in slides]
    if not all(labels) or len(set(labels)) < len(labels):
        paths = (_located(series[0].path).relative_to(case) for series in slides)
        labels = ["-".join(path.parts) for path in paths]
    return [f"{case.name}_{label}" for label in labels]


def _gather(files: list[Path]) -> list[tuple[Series, bool]]:
    """List the series of these files, and whether each is the only one in its folder."""
    wanted, found, others = set(files), [], list[str]()
    for folder in sorted({path.parent for path in files}):
        every = series_in(folder)
        slides = [series for series in every if not series[0].other_kind] or every
        for series in every:
            if wanted.isdisjoint(instance.path for instance in series):
                continue
            if series in slides or wanted.isdisjoint(i.path for slide in slides for i in slide):
                found.append((series, len(slides) == 1))
            else:
                others.append(f"{series[0].path} ({series[0].other_kind})")
    if others:
        log.warning("Not read, as they are DICOM but not slides: %s", format_list(others))
    return found


def _join_scattered(found: list[tuple[Series, bool]]) -> list[tuple[Series, bool]]:
    """Join a series that has a folder for each file, or each level would count as a slide."""
    by_series, joined = defaultdict(list), []
    for series, alone in found:
        first = series[0]
        if len(series) == 1 and first.series:
            by_series[first.series, first.container].append((first, alone))
        else:
            joined.append((series, alone))
    for parts in by_series.values():
        if len({instance.uid for instance, _ in parts}) < len(parts):  # copies, not parts
            joined += [([instance], alone) for instance, alone in parts]
        else:
            files = sorted((part[0] for part in parts), key=lambda i: (not i.is_level, -i.width))
            joined.append((files, parts[0][1]))
    return joined


def dicom_slides(files: list[Path]) -> list[tuple[str, list[Path]]]:
    """Gather DICOM files into slides. Return each one's id and files, the one to open first."""
    found = _join_scattered(_gather(files))
    ids = [_plain_id(series, alone) for series, alone in found]
    shared, by_case = Counter(ids), defaultdict(list)
    for index, (series, _) in enumerate(found):
        path = series[0].path
        numbered = names.is_counter(ids[index])
        if _export_folder(path) or (numbered and (shared[ids[index]] > 1 or not path.suffix)):
            by_case[_case_folder(path)].append(index)
    for case, indices in by_case.items():
        for index, name in zip(
            indices, _ids_within(case, [found[i][0] for i in indices]), strict=True
        ):
            ids[index] = name
    return [
        (names.printable(name), [instance.path for instance in series])
        for name, (series, _) in zip(ids, found, strict=True)
    ]
