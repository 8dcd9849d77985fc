"""Writing into a folder that the user named, without replacing anything of theirs.

Coverslip keeps a receipt for the files that it writes for one input. It replaces or removes a file
only when it writes for that same input again, and the file is still as the receipt has it.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from coverslip.core.errors import CoverslipError, bulleted, first_of
from coverslip.core.files import read_json, require_format, write_json, write_text
from coverslip.core.git import git
from coverslip.core.hashing import digest, file_digest, files_below

FORMAT = 1
RECEIPTS = ".receipts"
# One example name for each kind of file that commands write, to test what git ignores.
_EXAMPLE_NAMES = ("a.csv", "a.geojson", "a.h5", "a.html", "a.png", ".store/a.npz", "tables/a.jpg")


class OccupiedError(CoverslipError):
    """Writing would replace a file that is not Coverslip's to replace."""


@dataclass(frozen=True)
class Receipt:
    """What was written for one input: the hashes that each file may have, and any notes."""

    files: Mapping[str, list[str]] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Receipt:
        stored = read_json(path)
        require_format(stored["format"], FORMAT, path)
        return cls(stored["files"], stored["notes"])


@dataclass(frozen=True)
class OutputFolder:
    """A folder for results. A `source` is any text that tells one input from the others."""

    path: Path

    def prepare(self) -> None:
        """Make the folder ready for files that name patients, which git must not pick up."""
        if self.path.is_file():
            raise CoverslipError(f"{self.path} is a file. Name a folder for the results.")
        if not self.path.exists() or not any(self.path.iterdir()):
            write_text(self.path / ".gitignore", "*\n")
        elif git(self.path, "rev-parse", "--show-toplevel"):
            ignored = git(self.path, "check-ignore", *_EXAMPLE_NAMES) or ""
            if len(ignored.splitlines()) < len(_EXAMPLE_NAMES):
                raise CoverslipError(
                    f"{self.path} is in a git repository, and the results name patients. Choose a"
                    " new folder, or add this one to .gitignore."
                )

    def _receipt_path(self, source: str) -> Path:
        return self.path / RECEIPTS / f"{digest(source)}.json"

    def receipt(self, source: str) -> Receipt:
        """Read the receipt of what was last written for a source; empty if nothing was."""
        path = self._receipt_path(source)
        return Receipt.read(path) if path.exists() else Receipt()

    def receipts(self) -> list[Receipt]:
        """Read the receipts of every source."""
        return [Receipt.read(path) for path in sorted((self.path / RECEIPTS).glob("*.json"))]

    def keep_receipt(self, source: str, receipt: Receipt) -> None:
        """Record that some files were written for a source."""
        write_json(self._receipt_path(source), {"format": FORMAT, **vars(receipt)})

    def _is_unchanged(self, name: str, receipt: Receipt) -> bool:
        path = self.path / name
        known = name in receipt.files and path.is_file() and not path.is_symlink()
        return known and file_digest(path) in receipt.files[name]

    def require_free(self, wanted: Mapping[str, Iterable[str]]) -> None:
        """Raise `OccupiedError` unless each source may write the files listed for it."""
        problems = []
        for source, names in wanted.items():
            receipt = self.receipt(source)
            problems += [
                f"{name} has been changed since Coverslip wrote it"
                if name in receipt.files
                else f"{name} was not written by Coverslip for this input"
                for name in names
                if os.path.lexists(self.path / name) and not self._is_unchanged(name, receipt)
            ]
        if problems:
            heading = f"Files in {self.path} would be lost. Choose another folder, or move them:"
            raise OccupiedError(bulleted(heading, first_of(problems)))

    def lock(self) -> FileLock:
        """Return the lock that guards a table to which several commands may add rows."""
        return FileLock(self.path / RECEIPTS / "lock")

    @contextmanager
    def writing(self, source: str, notes: Mapping[str, Any] | None = None) -> Iterator[Path]:
        """Yield an empty folder, whose files then replace the source's earlier ones."""
        (self.path / RECEIPTS).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path / RECEIPTS) as name:
            yield (scratch := Path(name))
            new = {p.relative_to(scratch).as_posix(): p for p in files_below(scratch)}
            self.require_free({source: new})
            old, hashes = self.receipt(source), {n: [file_digest(p)] for n, p in new.items()}
            # After a kill, each file may be the old one or the new one.
            both = {n: old.files.get(n, []) + hashes.get(n, []) for n in (*old.files, *new)}
            self.keep_receipt(source, Receipt(both, notes or {}))
            for name, path in new.items():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                path.replace(self.path / name)
            for name in old.files.keys() - new.keys():
                if self._is_unchanged(name, old):
                    (self.path / name).unlink()
            if hashes != both:
                self.keep_receipt(source, Receipt(hashes, notes or {}))
