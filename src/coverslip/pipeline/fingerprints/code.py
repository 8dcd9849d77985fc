"""Hashes of the code that a stage runs, found by following its imports."""

import ast
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from coverslip.core.hashing import digest, file_digest, files_below
from coverslip.methods.catalogue import GROUP

_OWN = "coverslip"
# Coverslip's own imports are absolute and plain, so a pattern finds them, many times faster.
_IMPORT = re.compile(r"^\s*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_DRAWING = re.compile(r"coverslip\.reports|.*[._](explain|analysis)$")
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")

Found = tuple[str, list[str]]  # a hash, and the modules that are imported


@cache
def _own_module(module: str) -> Found | None:
    stem = Path(__file__).parents[2].joinpath(*module.split("."))
    path = next((p for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.is_file()), None)
    if path is None or module == _OWN:
        return None
    imported = []
    for package, names, plain in _IMPORT.findall(path.read_text(encoding="utf-8")):
        imported += [plain or package, *(f"{package}.{n}" for n in re.findall(r"\w+", names))]
    templates = files_below(path.with_name("templates")) if path.name == "pages.py" else []
    own = [name for name in imported if name.partition(".")[0] == _OWN]
    return "".join(map(file_digest, [path, *templates])), own


@cache
def _installed_with_methods() -> set[str]:
    """The top-level modules of each package that offers a method."""
    offers = metadata.entry_points(group=GROUP)
    files = [file for each in offers if each.dist for file in each.dist.files or ()]
    return {file.parts[0].removesuffix(".py") for file in files}


def _files_of(top: str) -> dict[str, Path]:
    """The files of a method's package, or of the user's own code. A library has none."""
    spec = None if top in sys.stdlib_module_names else find_spec(top)
    if spec is None:
        return {}
    places = [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]]
    library = any(
        place.parent.name in _LIBRARY_FOLDERS or any(place.parent.glob("*.dist-info"))
        for place in places
    )
    if library and top not in _installed_with_methods():
        return {}
    return {
        path.relative_to(place.parent).as_posix(): path
        for place in places
        for path in ([place] if place.is_file() else files_below(place))
        if "__pycache__" not in path.parts
    }


def _absolute_imports(path: Path) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except SyntaxError:
        return []  # nothing can import it
    found = [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            found += [node.module, *(f"{node.module}.{name.name}" for name in node.names)]
    return found


@cache
def _other_package(top: str) -> Found | None:
    """Hashed whole, since it may reach its own files in any way."""
    files = _files_of(top)
    imported = [
        m for path in files.values() if path.suffix == ".py" for m in _absolute_imports(path)
    ]
    hashes = {name: file_digest(path) for name, path in files.items()}
    return (digest(hashes), imported) if files else None


def code_digest(modules: Iterable[str], drawing: bool = True) -> str:
    """A hash of modules and of all that they import, less installed libraries.

    Without `drawing`, Coverslip's reports and explanations are left out, so that a new colour
    retrains nothing.
    """
    waiting, found = list(modules), dict[str, Found | None]()
    while waiting:
        top = (module := waiting.pop()).partition(".")[0]
        name = module if top == _OWN else top
        if name not in found and (drawing or top != _OWN or not _DRAWING.match(module)):
            own = found[name] = _own_module(name) if top == _OWN else _other_package(top)
            waiting += own[1] if own else []
    return digest({name: own[0] for name, own in found.items() if own})
