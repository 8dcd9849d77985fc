"""Files that are either whole or absent, and versioned JSON."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from coverslip.core.errors import CoverslipError
from coverslip.core.git import git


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
    """Write UTF-8 text atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    """Write strict JSON atomically."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """The value in a JSON file."""
    return json.loads(path.read_bytes())


def require_format(found: int, newest: int, source: object) -> None:
    """Refuse a stored format that a later release wrote."""
    if found > newest:
        raise CoverslipError(
            f"{source} has format {found}, and this Coverslip reads up to {newest}. Upgrade it."
        )


def link(source: Path | str, target: Path | str) -> None:
    """Hard-link `source` as `target`, or copy it where they are on different file systems."""
    with atomic(Path(target)) as scratch:
        try:
            os.link(source, scratch)
        except OSError:
            shutil.copyfile(source, scratch)


def private_folder(path: Path) -> None:
    """Make ready a folder for files that name patients, which git must not pick up."""
    if path.is_file():
        raise CoverslipError(f"{path} is a file. Name a folder for the results.")
    if not path.exists() or not any(path.iterdir()):
        write_text(path / ".gitignore", "*\n")
    elif git(path, "rev-parse", "--show-toplevel") and not git(path, "check-ignore", "any.csv"):
        raise CoverslipError(
            f"{path} is in a git repository, and the results name patients. Choose a new folder,"
            " or add this one to .gitignore."
        )
