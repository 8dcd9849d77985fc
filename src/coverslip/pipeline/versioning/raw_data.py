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
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.files import copy, link, read_json, require_format, write_json, write_text
from coverslip.core.git import now
from coverslip.core.hashing import file_stamp
from coverslip.core.progress import log
from coverslip.core.settings import read_yaml
from coverslip.pipeline.versioning import dvc_calls

FORMAT = 1
DATA, MIRROR, SET_ASIDE = "data", ".coverslip/raw-data", "set-aside"
# People edit these in place, which through a link would change DVC's earlier version too.
_EDITED = (".csv", ".geojson", ".json", ".md", ".tsv", ".txt", ".xlsx", ".xml", ".yaml", ".yml")
_JUNK_FILES = re.compile(r"\.DS_Store|Thumbs\.db|~\$.*|.*\.partial|\.gitignore|\.dvcignore")

Stamps = dict[str, list[int]]  # each file's size, time and inode, by its relative path


@dataclass
class _State:
    """The state of `data/` and its mirror when they last agreed.

    `md5` is the mirror's hash, if DVC has taken it since. `versions` are the hashes that this
    copy of the project has held, and `brought` the files that came from DVC.
    """

    data: Stamps = field(default_factory=dict)
    mirror: Stamps = field(default_factory=dict)
    ignores: str = ""
    md5: str | None = None
    versions: list[str] = field(default_factory=list)
    brought: list[str] = field(default_factory=list)

    @staticmethod
    def path(root: Path) -> Path:
        return root / f"{MIRROR}.json"

    @classmethod
    def read(cls, root: Path) -> _State:
        stored = read_json(cls.path(root)) if cls.path(root).exists() else {}
        require_format(stored.pop("format", FORMAT), FORMAT, cls.path(root))
        return cls(**stored)

    def write(self, root: Path) -> None:
        write_json(self.path(root), {"format": FORMAT, **vars(self)})


def stamps(folder: Path) -> Stamps:
    """Stamp the files that DVC would version, which leaves out those behind a linked folder."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", ".dvc")]
        for path in (Path(parent, name) for name in names):
            if not _JUNK_FILES.fullmatch(path.name) and path.exists():
                found[path.relative_to(folder).as_posix()] = file_stamp(path)
    return found


def place(source: Path, target: Path) -> None:
    """Hard-link a file to `target`, which may be itself, or copy it if people edit its kind."""
    (copy if source.suffix.lower() in _EDITED else link)(source, target)


def _same(first: Path, second: Path) -> bool:
    return first.samefile(second) or filecmp.cmp(first, second, shallow=False)


def mirror_hash(root: Path) -> str | None:
    """Read the hash by which `data.dvc` names the raw data; None if it has no mirror."""
    outs = read_yaml(root / "data.dvc").get("outs", ()) if (root / "data.dvc").exists() else ()
    return next((out.get("md5", "") for out in outs if out.get("path") == MIRROR), None)


def _lock(root: Path) -> FileLock:
    return FileLock(root / f"{MIRROR}.lock")


def receive(root: Path) -> None:
    """Bring into `data/` what `dvc pull` or `dvc checkout` has changed in the mirror.

    Nothing is lost. A file that this replaces is moved to `set-aside/`, and one of the user's own
    that DVC's version lacks stays where it is.
    """
    if not (root / MIRROR).is_dir():
        return
    with _lock(root):
        state, md5 = _State.read(root) if (root / DATA).exists() else _State(), mirror_hash(root)
        if md5 != state.md5 and (theirs := stamps(root / MIRROR)) and theirs != state.mirror:
            _merge(root, state, theirs)
            state.md5, state.versions = None, sorted({*state.versions, md5 or ""})
            state.write(root)


def _set_aside(root: Path, names: Collection[str]) -> None:
    folder = root / SET_ASIDE / f"{now().replace(':', '')}-{uuid.uuid4().hex[:4]}"
    write_text(root / SET_ASIDE / ".gitignore", "*\n")
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(root / DATA / name, folder / name)
    log.warning(
        "DVC's version replaces or lacks %s: moved to %s", format_list(sorted(names)), folder
    )


def _merge(root: Path, state: _State, theirs: Stamps) -> None:
    data, mirror, ours = root / DATA, root / MIRROR, stamps(root / DATA)
    untouched = {name for name in ours if ours[name] == state.data.get(name)}
    changed = [name for name in theirs if theirs[name] != state.mirror.get(name)]
    added = [name for name in changed if name not in ours]
    differing = [name for name in changed if name in ours and not _same(mirror / name, data / name)]
    if both := [name for name in differing if name not in untouched]:
        raise CoverslipError(
            f"DVC has brought another version of"
            f" {format_list(f'{DATA}/{name}' for name in both)}, and"
            f" yours may hold changes. To keep yours, delete the one in {MIRROR}/; to take DVC's,"
            f" move yours out of {DATA}/."
        )
    dropped = (state.mirror.keys() - theirs.keys()) & ours.keys()
    withdrawn = dropped & untouched & set(state.brought)
    if differing or withdrawn:
        _set_aside(root, [*differing, *withdrawn])
    for name in (*added, *differing):
        place(mirror / name, data / name)
    if added or differing:
        log.info("Files that %s/ has taken from DVC: %d", DATA, len(added) + len(differing))
    if kept := sorted(dropped - withdrawn):
        log.warning(
            "DVC's version lacks %s. They stay in %s/, and are used.", format_list(kept), DATA
        )
    state.data = {name: own for name, own in state.data.items() if name in theirs}
    state.data |= {name: file_stamp(data / name) for name in changed}
    state.brought = sorted({*state.brought, *added} & theirs.keys())
    state.mirror = theirs


def update_mirror(root: Path, home: Path) -> _State:
    """Make the mirror in `root` match the `data/` in `home`, less what `.dvcignore` names."""
    state, ours, theirs = _State.read(root), stamps(home / DATA), stamps(root / MIRROR)
    rules = root / ".dvcignore"
    ignores = rules.read_text(encoding="utf-8") if rules.exists() else ""
    if not ours or (ours, theirs, ignores) == (state.data, state.mirror, state.ignores):
        return state
    wanted = set(dvc_calls.not_ignored(root, DATA, ours))
    if gone := sorted(theirs.keys() - wanted):
        log.warning("The new version of %s/ no longer has %s.", DATA, format_list(gone))
    for name in gone:
        (root / MIRROR / name).unlink()
    _prune(root / MIRROR)
    # Root, or `chmod`, gets past a link's protection, and then changes DVC's cached file too.
    if corrupted := {
        theirs[name][2]
        for name in wanted & theirs.keys() & state.data.keys()
        if theirs[name] == ours[name] != state.data[name] and ours[name][2] == state.data[name][2]
    }:
        dvc_calls.evict(root, corrupted)
    for name in wanted:
        if (ours[name], theirs.get(name, [])) != (state.data.get(name), state.mirror.get(name)):
            _mirror_file(home / DATA / name, root / MIRROR / name)
    brought = [name for name in state.brought if name in ours]
    state = _State(ours, stamps(root / MIRROR), ignores, None, state.versions, brought)
    state.write(root)
    return state


def record(root: Path, home: Path) -> None:
    """Update the mirror, put it in DVC's cache, and name it in `data.dvc`."""
    if (md5 := mirror_hash(root)) is None:
        return
    with _lock(root):
        unseen = root == home and md5 and md5 not in _State.read(root).versions
        if unseen and dvc_calls.has_remote(root):
            raise CoverslipError(
                f"data.dvc names a version of {DATA}/ that is not here. Run `dvc pull`. To record"
                f" {DATA}/ as it is in that version's place, delete data.dvc's first md5 line."
            )
        state = update_mirror(root, home)
        if state.data and state.md5 != md5 and (root / MIRROR).exists():
            log.info("Recording %s/ in data.dvc.", DATA)
            dvc_calls.add(root, [MIRROR, DATA] if root == home else [MIRROR])
            state.mirror, state.md5 = stamps(root / MIRROR), mirror_hash(root)
            state.versions = sorted({*state.versions, state.md5 or ""})
            state.write(root)


def adopt(root: Path, md5: str) -> None:
    """Make the mirror of a `data/` that DVC has already cached under this hash."""
    state = update_mirror(root, root)
    state.versions = sorted({*state.versions, md5})
    state.write(root)


def _mirror_file(source: Path, target: Path) -> None:
    if not (target.exists() and _same(source, target)):
        # Through a hard link, DVC would make the file behind a symbolic one read-only.
        (copy if source.is_symlink() else place)(source, target)


def _prune(folder: Path) -> None:
    """Remove empty folders, and links to what `dvc gc` has taken."""
    for parent, _, names in os.walk(folder, topdown=False):
        for path in (Path(parent, name) for name in names):
            if not path.exists():
                path.unlink()
        if not any(Path(parent).iterdir()):
            Path(parent).rmdir()
