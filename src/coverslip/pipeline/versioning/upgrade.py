"""Bringing a project of version 0.3.0, whose `data/` DVC could delete from, to today's layout."""

import re
from pathlib import Path
from typing import Any

import yaml

from coverslip.core.files import link, write_text
from coverslip.core.progress import log
from coverslip.core.settings import read_yaml
from coverslip.pipeline.versioning import raw_data
from coverslip.pipeline.versioning.templates import template_files

_UPGRADED = {"upgraded_from": "0.3.0"}
_GUARD = (
    "# Hides these files from commits of Coverslip 0.3.0, whose checkout would delete them.\n*\n"
)
_STAGE_EDITS = {
    "    always_changed: true\n    deps:\n    - data\n": "    always_changed: true\n",
    "      - work/${item}/curves.json\n  evaluate:": (
        "      - work/${item}/curves.json\n      - work/${item}/seen.json\n  evaluate:"
    ),
}


def _old_output(root: Path) -> dict[str, Any] | None:
    """Read what `data.dvc` says of `data/`, if DVC caches that folder itself."""
    path = root / "data.dvc"
    outs = (yaml.safe_load(path.read_bytes()) or {}).get("outs", ()) if path.exists() else ()
    return next((o for o in outs if o.get("path") == raw_data.DATA and o.get("cache", True)), None)


def _own_stored_files(store: Path) -> None:
    """Replace the store's symlinks into DVC's cache, which `dvc gc` would break, with files."""
    for path in [path for path in store.rglob("*") if path.is_symlink()]:
        if path.exists():
            link(path, path)
        else:
            path.unlink()


def upgrade(root: Path, store: Path) -> bool:
    """Change `.gitignore`, `dvc.yaml` and `data.dvc`. False if there is no need. No data moves."""
    if not (old_out := _old_output(root)) or not (root / raw_data.DATA).is_dir():
        return False
    for name in raw_data.stamps(root / raw_data.DATA):
        path = root / raw_data.DATA / name
        in_cache = path.resolve().parents[1].name == "md5"  # with `cache.type: symlink`
        if in_cache or (not path.is_symlink() and path.stat().st_nlink > 1):
            raw_data.place(path, path)
    _own_stored_files(store)
    templates, ignore = template_files("project"), root / ".gitignore"
    listed, own = templates[Path(".gitignore")].read_text(), ""
    if ignore.exists():
        own = ignore.read_text(encoding="utf-8").removeprefix(listed)
    write_text(ignore, listed + own)
    stages = (root / "dvc.yaml").read_text(encoding="utf-8")
    for old, new in _STAGE_EDITS.items():
        stages = stages.replace(old, new)
    write_text(root / "dvc.yaml", stages)
    # The mirror holds what data/ does, so DVC's hash of that serves for both.
    raw_data.adopt(root, old_out.get("md5", ""))
    outs = [
        old_out | out for out in yaml.safe_load(templates[Path("data.dvc")].read_bytes())["outs"]
    ]
    write_text(
        root / "data.dvc", yaml.safe_dump({"outs": outs, "meta": _UPGRADED}, sort_keys=False)
    )
    log.warning(
        "This project is upgraded, so that DVC's checkouts leave data/ alone, and git takes only"
        " the files that .gitignore lists. Commit .gitignore, data.dvc and dvc.yaml."
    )
    return True


def guard_against_earlier_commits(root: Path) -> None:
    """Hide `data/` from an upgraded project's old commits and experiments, which still track it.

    DVC leaves ignored files alone, and this `.dvcignore` is not in git, so it survives checkouts.
    It is removed if a user's stage depends on a folder there, as it would hide that folder too.
    """
    tracked, guard = root / "data.dvc", root / raw_data.DATA / ".dvcignore"
    if (
        not (tracked.exists() and guard.parent.is_dir())
        or read_yaml(tracked).get("meta") != _UPGRADED
    ):
        return
    stages = (root / "dvc.yaml").read_text(encoding="utf-8")
    listed = re.findall(rf"^\s*- ({raw_data.DATA}(?:/.*)?)$", stages, re.MULTILINE)
    if all((root / path).is_file() for path in listed):
        if not guard.exists():
            write_text(guard, _GUARD)
    elif guard.exists() and guard.read_text(encoding="utf-8") == _GUARD:
        guard.unlink()
