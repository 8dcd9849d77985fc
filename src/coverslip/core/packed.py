"""Reading a file that may be compressed, or be the only one in a zip."""

import json
import lzma
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import fsspec

# What opening or reading a damaged archive raises. A zip with a password raises RuntimeError.
UNPACKING_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def _zipped_files(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """List a zip's files, without the hidden twin that macOS adds to each."""
    return [i for i in archive.infolist() if not (i.is_dir() or Path(i.filename).name[0] == ".")]


def held_suffixes(path: Path) -> set[str]:
    """List the extensions of what a `.gz` or a `.zip` holds, or else give the file's own."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            return {Path(own.filename).suffix.lower() for own in _zipped_files(archive)}
    return {(path.with_suffix("") if path.suffix.lower() == ".gz" else path).suffix.lower()}


def may_hold(path: Path, suffixes: Collection[str]) -> bool:
    """Tell whether a file holds only these formats. A damaged zip may, so that it fails by name."""
    try:
        return held_suffixes(path) <= set(suffixes)
    except UNPACKING_ERRORS:
        return True


def open_unpacked(path: Path) -> Any:
    """Open a file's unpacked bytes, for a `with` block. A zip must hold one file."""
    if path.suffix.lower() != ".zip":
        return fsspec.core.OpenFile(fsspec.filesystem("file"), str(path.absolute()), "rb", "infer")
    with zipfile.ZipFile(path) as archive:
        if len(own := _zipped_files(archive)) != 1:
            raise ValueError(f"it holds {len(own)} files, not one")
        return archive.open(own[0])


def unicode_encoding(start: bytes) -> str:
    """Name the encoding of text that begins with `start`: UTF-16 or UTF-32 if so, else UTF-8."""
    return json.detect_encoding(start)
