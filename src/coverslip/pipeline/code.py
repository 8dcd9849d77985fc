"""Hashes of the code that a stage runs, found by following its imports."""

import re
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from coverslip.core.hashing import digest, file_digest, files_below

_IMPORT = re.compile(r"^\s*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_DRAWING = re.compile(r"coverslip\.reports|.*[._](explain|analysis)$")


@cache
def _source(module: str) -> Path | None:
    package, *rest = module.split(".")
    path = Path(str(sys.modules[package].__file__)).parent.joinpath(*rest)
    return next((p for p in (path / "__init__.py", path.with_suffix(".py")) if p.is_file()), None)


@cache
def _imports(path: Path) -> list[str]:
    found = []
    for package, names, plain in _IMPORT.findall(path.read_text(encoding="utf-8")):
        found += [plain or package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    return found


@cache
def _digest(path: Path) -> str:
    templates = files_below(path.with_name("templates")) if path.name == "pages.py" else []
    return "".join(map(file_digest, [path, *templates]))


def code_digest(modules: Iterable[str], drawing: bool = True) -> str:
    """A hash of modules and of all that they import from Coverslip or from their own packages.

    Without `drawing`, reports and explanations are left out: a new colour retrains nothing.
    """
    waiting, found = list(modules), {}
    packages = {"coverslip", *(module.partition(".")[0] for module in waiting)}
    while waiting:
        module = waiting.pop()
        wanted = module.partition(".")[0] in packages and (drawing or not _DRAWING.match(module))
        if wanted and module not in found and module != "coverslip" and (path := _source(module)):
            found[module] = _digest(path)
            waiting += _imports(path)
    return digest(found)
