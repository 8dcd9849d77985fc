"""Atomic file writes, and versioned JSON."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from coverslip.core.errors import CoverslipError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        if scratch.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.is_dir():
            raise CoverslipError(f"{path} is a folder. Name a file.")
        scratch.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically. The bytes of a file's name that are not UTF-8 are escaped."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    """Write strict JSON atomically."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Read a JSON file."""
    return json.loads(path.read_bytes())


def require_format(found: int, newest: int, source: object) -> None:
    """Refuse a stored format that a later release wrote."""
    if found > newest:
        raise CoverslipError(
            f"{source} has format {found}, and this Coverslip reads up to {newest}. Upgrade it."
        )


def link(source: Path | str, target: Path | str) -> None:
    """Hard-link `source` as `target`, or copy it where they are on different file systems.

    A symbolic link is followed first, so that `target` outlives DVC's cache.
    """
    with atomic(Path(target)) as scratch:
        try:
            os.link(Path(source).resolve(strict=True), scratch)
        except OSError:
            shutil.copyfile(source, scratch)


def copy(source: Path, target: Path) -> None:
    """Copy a file atomically. If `source` is a link, `target` may be the same path."""
    with atomic(target) as scratch:
        shutil.copyfile(source, scratch)


def write_new(path: Path, text: str) -> None:
    """Write text to a path that the user chose, refusing to replace different content."""
    if path.is_file() and path.read_bytes() != text.encode():
        raise CoverslipError(f"{path} is there already, and is kept. Name another file.")
    write_text(path, text)


def user_path(given: object, what: str = "A path") -> Path:
    """Take a path as someone typed it in Python, where no shell expands a `~`."""
    if not isinstance(given, str | os.PathLike) or given == "":
        kind = "empty" if isinstance(given, str) else f"a {type(given).__name__}"
        raise CoverslipError(f"{what} is {kind}. Give the path of a file or a folder.")
    return Path(given).expanduser()
