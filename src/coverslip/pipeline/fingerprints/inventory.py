"""What is in a cohort's folders, by content. A file is hashed once, and never copied."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from coverslip.core.errors import CoverslipError
from coverslip.core.files import read_json, write_json
from coverslip.core.hashing import digest, file_digest, file_stamp, files_below
from coverslip.core.progress import progress
from coverslip.pipeline.project import Project
from coverslip.pipeline.reuse import references
from coverslip.pipeline.study import Study

FORMAT = 2  # a listing in an older format is made again, from the hashes that it holds

# `stats` and `digests` by relative path; `entries`, each with `id`, `path` and `digest`.
FolderIndex = dict[str, Any]


def _stamps(kind: str, folder: Path) -> dict[str, list[int]]:
    """Stamp each file by its relative path. A Zarr store, with its many files, gets one stamp."""
    paths = files_below(folder)
    if kind in ("slides", "annotations"):  # the two may share a folder
        from coverslip.slides.formats.zarr_store import store_stamp, with_whole_stores

        return {
            path.relative_to(folder).as_posix(): (store_stamp if path.is_dir() else file_stamp)(
                path
            )
            for path in with_whole_stores(folder, paths)
        }
    return {path.relative_to(folder).as_posix(): file_stamp(path) for path in paths}


def _entries(kind: str, folder: Path, paths: list[Path]) -> list[Any]:
    from coverslip.features.bags import BAG_SUFFIXES
    from coverslip.slides import annotation_files, discovery

    paths = discovery.without_results(paths)
    if kind == "slides":
        return discovery.group_slides(
            discovery.slides_among(folder, paths, discovery.SLIDE_SUFFIXES)
        )
    if kind.startswith("features"):
        return discovery.group_slides(discovery.of_kind(paths, BAG_SUFFIXES))
    suffixes = {"annotations": annotation_files.SUFFIXES, "weights": None}.get(
        kind, discovery.IMAGE_SUFFIXES
    )
    return [
        discovery.SlideFile(discovery.printable(p.stem), p)
        for p in paths
        if not suffixes or p.suffix.lower() in suffixes
    ]


def _rescan(
    kind: str, folder: Path, stats: dict[str, list[int]], known: FolderIndex
) -> FolderIndex:
    from coverslip.slides.discovery import content_digest

    entries = _entries(kind, folder, [folder / name for name in stats])
    files = {
        path.relative_to(folder).as_posix(): path
        for entry in entries
        for path in (entry.path, *(() if entry.path.is_dir() else entry.companions))
    }
    digests = {
        name: value
        for name, value in known.get("digests", {}).items()
        if name in files and known["stats"][name] == stats[name]
    }
    fresh = [name for name in files if name not in digests]
    with ThreadPoolExecutor(4) as pool:
        hashed = pool.map(content_digest, [files[name] for name in fresh])
        digests.update(zip(fresh, progress(hashed, "Hashing", len(fresh), "files"), strict=True))
    by_path = {files[name]: value for name, value in digests.items()}
    listed = [
        {"id": e.id, "path": e.path.relative_to(folder).as_posix(), "digest": e.digest(by_path)}
        for e in entries
    ]
    return {"format": FORMAT, "stats": stats, "digests": digests, "entries": listed}


def list_folder(project: Project, kind: str, given: str, pulled: Path | None = None) -> FolderIndex:
    """List a folder's files with their hashes.

    An absent or empty folder keeps its last listing, from here or from the inventory `pulled`, so
    that a clone can train from patch sets without the raw data.
    """
    folder, cache = project.path(given), project.store("listings") / f"{digest([kind, given])}.json"
    try:
        stats = _stamps(kind, folder)
        known = cached = read_json(cache) if cache.exists() else {}
        if pulled and pulled.exists() and not (known and stats):
            theirs = read_json(pulled).get(kind, {})
            known = theirs if theirs.get("folder") == given and theirs["entries"] else known
        if stats and (known.get("format"), known.get("stats")) != (FORMAT, stats):
            known = _rescan(kind, folder, stats, known) | {"folder": given}
        if known != cached:
            write_json(cache, known)
    except OSError as error:
        raise CoverslipError(f"{error.filename}: {error.strerror}. Fix or remove it.") from None
    return known or {"folder": given, "entries": []}


def take_inventory(project: Project, study: Study) -> dict[str, FolderIndex]:
    """List the files of each folder that a study names."""
    folders = study.cohort.folders
    if study.config.annotations:
        folders["annotations"] = study.config.annotations.folder
    pulled = project.work(study.name) / "inventory.json"
    return {kind: list_folder(project, kind, given, pulled) for kind, given in folders.items()}


def backdrop_sizes(project: Project, study: Study) -> dict[str, int] | None:
    """Give the size of each slide beside a study's bags. Pictures are not worth hashing them."""
    if not study.backdrops:
        return None
    folder = project.path(study.backdrops)
    present = filter(Path.exists, files_below(folder))
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in present}


def named_weights(project: Project, values: Iterable[Any]) -> list[Any]:
    """List the files and hashes of each of `values` that names a folder of weights."""
    folders = [
        v for v in values if isinstance(v, str) and (project.path(v) / "config.json").is_file()
    ]
    return [list_folder(project, "weights", folder)["entries"] for folder in folders]


def content_of(project: Project, given: str | None) -> Any:
    """Hash a small file, or each file in a folder."""
    path = project.path(given) if given else None
    if path is None or not path.exists():
        return None
    return {p.name: file_digest(p) for p in (files_below(path) if path.is_dir() else [path])}


def cohort_digest(
    project: Project, study: Study, inventory: dict[str, FolderIndex] | None = None
) -> str:
    """Hash all that decides who is in the cohort: settings, table, folds and files."""
    cohort, resolved = study.cohort, study.resolved() | {"cohort": study.cohort.to_json()}
    inventory = inventory or take_inventory(project, study)
    return digest(
        [
            [resolved.get(key) for key in ("method", "cohort", "outcome", "split")],
            [resolved.get("annotations"), resolved.get("omics"), references(project, study)],
            study.schema and study.schema.classes,
            cohort.slides and study.config.tiling.mpp,
            {kind: listing["entries"] for kind, listing in inventory.items()},
            [content_of(project, path) for path in (*cohort.tables, cohort.folds)],
        ]
    )
