"""Recognising and hashing the folder of an OME-Zarr image, without importing zarr."""

import json
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from coverslip.core.hashing import digest, file_digest, file_stamp, files_below

_GROUP_FILES = ("zarr.json", ".zgroup")
_HIDDEN_FILES = (".zarray", ".zattrs", ".zgroup")  # Zarr 2 keeps its headers in these
_IMAGE_KEYS = {"multiscales", "bioformats2raw.layout", "plate"}


def is_store(folder: Path) -> bool:
    """Tell whether a folder is a Zarr store, by its name or by its header."""
    named = folder.suffix.lower() == ".zarr" and folder.is_dir()
    return named or any(os.path.isfile(folder / name) for name in _GROUP_FILES)  # noqa: PTH113


def ome_attributes(group: Path) -> dict[str, Any] | None:
    """Read a group's attributes, of NGFF 0.4 or 0.5; None if its header is absent or broken."""
    try:
        if (group / "zarr.json").exists():
            attributes = json.loads((group / "zarr.json").read_bytes()).get("attributes", {})
            return dict(attributes.get("ome", attributes))
        if (group / ".zattrs").exists():
            return dict(json.loads((group / ".zattrs").read_bytes()))
        return {} if (group / ".zgroup").exists() else None
    except OSError, ValueError, TypeError, AttributeError:
        return None


def may_hold_image(store: Path) -> bool:
    """Tell an image, whole or broken, from a store of other data, such as a tool's features."""
    attributes = ome_attributes(store)
    named = store.name.lower().endswith(".ome.zarr")
    return named or attributes is None or bool(_IMAGE_KEYS & attributes.keys())


def with_whole_stores(folder: Path, files: Iterable[Path]) -> list[Path]:
    """Replace the files of each Zarr store at or below `folder` with the store's own folder."""

    @cache
    def outermost_store(parent: Path) -> Path | None:
        above = None if parent == folder else outermost_store(parent.parent)
        return above or (parent if is_store(parent) else None)

    return list(dict.fromkeys(outermost_store(path.parent) or path for path in files))


def store_files(store: Path) -> list[Path]:
    """List every file of a store, its hidden headers too."""
    chunks = files_below(store)
    folders = {folder for chunk in chunks for folder in chunk.relative_to(store).parents}
    headers = (store / folder / name for folder in {Path(), *folders} for name in _HIDDEN_FILES)
    return sorted([*chunks, *filter(Path.is_file, headers)])


def store_stamp(store: Path) -> list[int]:
    """Sum up the stamps of a store's files. While this stays the same, it needs no new hash."""
    stamps = {path.relative_to(store).as_posix(): file_stamp(path) for path in store_files(store)}
    return [len(stamps), int(digest(stamps)[:15], 16)]


def store_digest(store: Path) -> str:
    """Hash a store. Names count, since a chunk's name is its place in the image."""
    return digest({p.relative_to(store).as_posix(): file_digest(p) for p in store_files(store)})
