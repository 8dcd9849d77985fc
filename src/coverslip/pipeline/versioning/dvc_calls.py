"""The calls to DVC's library that version `data/`. It is slow to load, so each imports it."""

from collections.abc import Collection, Iterable
from contextlib import chdir
from pathlib import Path
from typing import Any

from coverslip.core.errors import CoverslipError
from coverslip.core.hashing import files_below


def _config(root: Path) -> Any:
    from dvc.config import Config

    return Config(str(root / ".dvc"))


def has_remote(root: Path) -> bool:
    """Tell whether the project is shared through a DVC remote."""
    return bool(_config(root)["remote"])


def not_ignored(root: Path, folder: str, names: Iterable[str]) -> list[str]:
    """Keep those of a folder's files that the project's `.dvcignore` does not name."""
    from dvc.fs import localfs
    from dvc.ignore import DvcIgnorePatterns

    if not (rules := root / ".dvcignore").exists():
        return list(names)
    patterns = DvcIgnorePatterns.from_file(str(rules), localfs, rules.name)
    paths = {name: root / folder / name for name in names}
    return [
        name for name, path in paths.items() if not patterns.matches(str(path.parent), path.name)
    ]


def evict(root: Path, inodes: Collection[int]) -> None:
    """Drop files from the cache, so that DVC fetches them again and never serves wrong bytes."""
    cache = Path(_config(root)["cache"].get("dir") or root / ".dvc" / "cache")
    for path in files_below(cache / "files"):
        if path.stat().st_ino in inodes:
            path.unlink()


def add(root: Path, targets: list[str]) -> None:
    """Run `dvc add`, by hard links. DVC copies a file into its cache unless those come first."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    kinds = ",".join(["hardlink", *(_config(root)["cache"].get("type") or ["copy"])])
    try:
        with chdir(root), Repo(config={"cache": {"type": kinds}}) as repo:
            repo.scm_context.quiet = True
            repo.add(targets)
    except DvcException as error:
        raise CoverslipError(f"DVC could not record the raw data: {error}") from None
