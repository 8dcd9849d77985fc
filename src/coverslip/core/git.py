"""The few git queries that Coverslip makes."""

import getpass
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path


def git(root: Path, *arguments: str) -> str | None:
    """Run a git command and return its output, or None if it fails."""
    if shutil.which("git") is None:
        return None
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, encoding="utf-8")
    return done.stdout.strip() if done.returncode == 0 else None


def head(root: Path) -> str | None:
    """Return the commit that is checked out, or None if there is none."""
    return git(root, "rev-parse", "--verify", "HEAD")


def user_name(root: Path) -> str:
    """Return git's user name, or else the login name."""
    return git(root, "config", "user.name") or getpass.getuser()


def now() -> str:
    """Return the current UTC time in the format that records use."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
