"""The little that Coverslip asks of git."""

import getpass
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path


def git(root: Path, *arguments: str) -> str | None:
    """A git command's output, or None if it fails."""
    if shutil.which("git") is None:
        return None
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, encoding="utf-8")
    return done.stdout.strip() if done.returncode == 0 else None


def head(root: Path) -> str | None:
    """The commit that is checked out, if there is one."""
    return git(root, "rev-parse", "--verify", "HEAD")


def user_name(root: Path) -> str:
    """Who is acting: git's user, or else the login name."""
    return git(root, "config", "user.name") or getpass.getuser()


def now() -> str:
    """The time, as records give it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
