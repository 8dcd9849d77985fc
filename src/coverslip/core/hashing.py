"""Content hashes."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import xxhash

from coverslip.core.errors import CoverslipError

_SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN", "#recycle")


def digest(value: Any) -> str:
    """Hash a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """Hash a file's bytes with xxHash, which is fast enough for slides."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def file_stamp(path: Path) -> list[int]:
    """Return a file's size, mtime and inode. While they stay the same, it needs no new hash."""
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns, stat.st_ino]


def _refuse_unreadable(error: OSError) -> None:
    absent = isinstance(error, FileNotFoundError | NotADirectoryError)
    if not absent and Path(error.filename).name not in _SYSTEM_FOLDERS:
        raise CoverslipError(
            f"The folder {error.filename} cannot be read: {error.strerror}. Make it readable, or"
            " move it away."
        )


def files_below(folder: Path) -> list[Path]:
    """List the files below a folder in a fixed order, following links, skipping hidden ones.

    A folder that cannot be listed is an error, since it may hold a patient's other slide.
    """
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return found


def folder_digest(folder: Path) -> str:
    """Hash a folder's file names and bytes with SHA-256. This hash identifies a model."""
    hashes = {}
    for path in files_below(folder):
        with path.open("rb") as file:
            hashes[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, "sha256")
    return digest({name: value.hexdigest() for name, value in hashes.items()})
