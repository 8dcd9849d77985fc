"""Versioning `data/` without letting DVC delete from it.

DVC removes from a tracked folder whatever its version lacks, and `dvc gc` then removes the last
copy. So `data/` is the user's alone, and DVC tracks a mirror of it, made of hard links. `record`
carries changes from `data/` to the mirror, and `receive` carries back what DVC has brought.
"""

import filecmp
import os
import re
import shutil
import uuid
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from coverslip.core.errors import CoverslipError, some
from coverslip.core.files import copy, link, read_json, require_format, write_json
from coverslip.core.git import now
from coverslip.core.hashing import file_stamp
from coverslip.core.progress import log
from coverslip.core.settings import read_yaml

FORMAT = 1
DATA, MIRROR, SET_ASIDE = "data", ".raw-data", "set-aside"
# People edit these in place, which through a link would change DVC's earlier version too.
_EDITED = (".csv", ".geojson", ".json", ".md", ".tsv", ".txt", ".xlsx", ".xml", ".yaml", ".yml")
_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|~\$.*|.*\.partial|\.gitignore|\.dvcignore")

Stamps = dict[str, list[int]]  # each file's size, time and inode, by its relative path


@dataclass
class _State:
    """Both folders when they last agreed, the mirror's hash, and the files that DVC brought."""

    data: Stamps = field(default_factory=dict)
    mirror: Stamps = field(default_factory=dict)
    brought: list[str] = field(default_factory=list)
    md5: str | None = None

    @staticmethod
    def path(root: Path) -> Path:
        return root / ".coverslip" / "raw-data.json"

    @classmethod
    def read(cls, root: Path) -> "_State":
        stored = read_json(cls.path(root)) if cls.path(root).exists() else {}
        require_format(stored.pop("format", FORMAT), FORMAT, cls.path(root))
        return cls(**stored)

    def write(self, root: Path) -> None:
        write_json(self.path(root), {"format": FORMAT, **vars(self)})


def stamps(folder: Path) -> Stamps:
    """The files that DVC would version: not those behind a link to a folder."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", ".dvc")]
        for path in (Path(parent, name) for name in names):
            if not _LITTER.fullmatch(path.name) and path.exists():
                found[path.relative_to(folder).as_posix()] = file_stamp(path)
    return found


def place(source: Path, target: Path) -> None:
    """Put a file in the other folder, or in its own place: by a hard link, or else as a copy."""
    if source.suffix.lower() not in _EDITED:
        link(source, target)
    else:
        copy(source, target)


def _same(first: Path, second: Path) -> bool:
    return first.samefile(second) or filecmp.cmp(first, second, shallow=False)


def mirror_hash(root: Path) -> str | None:
    """The hash by which `data.dvc` names the raw data; None if it has no mirror."""
    outs = read_yaml(root / "data.dvc").get("outs", ()) if (root / "data.dvc").exists() else ()
    return next((out.get("md5", "") for out in outs if out.get("path") == MIRROR), None)


def _lock(root: Path) -> FileLock:
    return FileLock(root / ".coverslip" / "raw-data.lock")


def receive(root: Path) -> None:
    """Bring into `data/` what `dvc pull` or `dvc checkout` has changed in the mirror.

    Nothing is lost. A file that this replaces is moved to `set-aside/`, and one of the user's own
    that DVC's version lacks stays where it is.
    """
    if not (root / MIRROR).is_dir():
        return
    with _lock(root):
        state = _State.read(root) if (root / DATA).exists() else _State()
        if (theirs := stamps(root / MIRROR)) != state.mirror and theirs:
            _merge(root, state, theirs)


def _merge(root: Path, state: _State, theirs: Stamps) -> None:
    data, mirror, ours = root / DATA, root / MIRROR, stamps(root / DATA)
    untouched = {name for name in ours if ours[name] == state.data.get(name)}
    changed = [name for name in theirs if theirs[name] != state.mirror.get(name)]
    added = [name for name in changed if name not in ours]
    differing = [name for name in changed if name in ours and not _same(mirror / name, data / name)]
    if both := [name for name in differing if name not in untouched]:
        raise CoverslipError(
            f"You changed {some(f'{DATA}/{name}' for name in both)}, and DVC has brought another"
            f" version, in {MIRROR}/. To keep yours, delete the file there; to take DVC's, move"
            f" yours out of {DATA}/."
        )
    dropped = (state.mirror.keys() - theirs.keys()) & ours.keys()
    withdrawn = dropped & untouched & set(state.brought)
    aside = root / SET_ASIDE / f"{now().replace(':', '')}-{uuid.uuid4().hex[:4]}"
    for name in (*differing, *withdrawn):
        (aside / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(data / name, aside / name)
    for name in (*added, *differing):
        place(mirror / name, data / name)
    if added or differing:
        log.info("%s/ has taken %d files from DVC.", DATA, len(added) + len(differing))
    if moved := sorted((*differing, *withdrawn)):
        log.warning("DVC's version replaces or lacks %s: moved to %s", some(moved), aside)
    if kept := sorted(dropped - withdrawn):
        log.warning("DVC's version lacks %s. They stay in %s/, and are used.", some(kept), DATA)
    state.data = {name: own for name, own in state.data.items() if name in theirs}
    state.data |= {name: file_stamp(data / name) for name in changed}
    state.brought = sorted({*state.brought, *added} & theirs.keys())
    state.mirror = theirs
    state.write(root)


def update_mirror(root: Path, home: Path) -> _State:
    """Make the mirror in `root` match the `data/` in `home`."""
    state, ours, theirs = _State.read(root), stamps(home / DATA), stamps(root / MIRROR)
    # With no data, this is a clone that has yet to pull, and its data.dvc is right as it is.
    if not ours or (ours, theirs) == (state.data, state.mirror):
        return state
    for name in theirs.keys() - ours.keys():
        (root / MIRROR / name).unlink()
    _prune(root / MIRROR)
    for name, stamp in ours.items():
        if name not in theirs or stamp != state.data.get(name):
            _mirror_file(home / DATA / name, root / MIRROR / name)
    state = _State(ours, stamps(root / MIRROR), [name for name in state.brought if name in ours])
    state.write(root)
    return state


def record(root: Path, home: Path) -> None:
    """Update the mirror, put it in DVC's cache, and name it in `data.dvc`."""
    if (md5 := mirror_hash(root)) is None:
        return
    with _lock(root):
        state = update_mirror(root, home)
        if state.data and state.md5 != md5 and (root / MIRROR).exists():
            log.info("Recording %s/ in data.dvc.", DATA)
            _add(root, home)
            state.mirror, state.md5 = stamps(root / MIRROR), mirror_hash(root)
            state.write(root)


def _mirror_file(source: Path, target: Path) -> None:
    if target.exists() and _same(source, target):
        return
    if source.is_symlink():  # DVC would make the file that it leads to read-only
        copy(source, target)
    else:
        place(source, target)


def _prune(folder: Path) -> None:
    """Remove empty folders, and links to what `dvc gc` has taken."""
    for parent, _, names in os.walk(folder, topdown=False):
        for path in (Path(parent, name) for name in names):
            if not path.exists():
                path.unlink()
        if not any(Path(parent).iterdir()):
            Path(parent).rmdir()


def _add(root: Path, home: Path) -> None:
    from dvc.config import Config
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    # DVC links a file into its cache, rather than copying it, only if hard links come first.
    kinds = Config(str(root / ".dvc"))["cache"].get("type") or ["copy"]
    try:
        with chdir(root), Repo(config={"cache": {"type": ",".join(["hardlink", *kinds])}}) as repo:
            repo.scm_context.quiet = True
            repo.add([MIRROR, DATA] if root == home else [MIRROR])
    except DvcException as error:
        raise CoverslipError(f"DVC could not record {DATA}/: {error}") from None
