"""Making a project."""

import shutil
import subprocess
import sys
from pathlib import Path

from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.git import git
from coverslip.demo import COHORTS, simulate
from coverslip.pipeline.versioning import raw_data
from coverslip.pipeline.versioning.templates import template_files

_DVC_CONFIG = {
    "core.analytics": "false",
    "core.check_update": "false",
    "cache.type": "reflink,hardlink,copy",
}


def dvc(root: Path, *arguments: str) -> None:
    """Run a DVC command in a project."""
    command = [sys.executable, "-m", "dvc", *arguments]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    if done.returncode:
        raise CoverslipError(f"`dvc {' '.join(arguments)}` failed in {root}: {done.stderr.strip()}")


def init(root: Path, demo: bool = False) -> None:
    """Make a git and DVC project. Files already in the folder are kept, and not committed."""
    files = template_files("project") | (template_files("demo") if demo else {})
    if taken := [name for name in (*files, Path(".dvc")) if (root / name).exists()]:
        raise CoverslipError(f"{root} already has {format_list(taken)}. Choose a new folder.")
    if shutil.which("git") is None:
        raise CoverslipError("Git is not installed. Install it, and run this again.")
    for cohort in COHORTS if demo else ():  # first, so that after Ctrl-C it can be run again
        simulate(root / "data" / cohort, cohort)
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / name)
    fresh = not (root / ".git").exists()
    if fresh:
        git(root, "init", "--initial-branch=main")
    dvc(root, "init")
    for key, value in _DVC_CONFIG.items():
        dvc(root, "config", key, value)
    raw_data.record(root, root)
    ours = [str(name) for name in files if name.parts[0] != "data"] + [".dvc"]
    git(root, "add", "--", *ours)
    if fresh:  # a model's lineage needs a commit
        known = git(root, "config", "user.email")
        identity = (
            [] if known else ["-c", "user.name=Coverslip", "-c", "user.email=coverslip@localhost"]
        )
        git(root, *identity, "commit", "-m", "Start a Coverslip project")
