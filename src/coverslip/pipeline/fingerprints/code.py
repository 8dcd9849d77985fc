"""Hashes of the code that a piece of work can run, so that no other edit repeats it.

From some entry points, names are followed through imports to the functions, classes and constants
that they mean. A class's member counts once any such code names it. Comments, docstrings, layout,
type annotations, the wording of errors, and which file something is in, are left out.
"""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from coverslip.contract.method import Method
from coverslip.core.hashing import digest, file_digest, files_below
from coverslip.methods.catalogue import GROUP

_OWN = "coverslip"
_SOURCE = Path(__file__).parents[3]
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_ALWAYS_CALLED = {"forward"}  # by PyTorch, whichever class it is in


class _WithoutWords(ast.NodeTransformer):
    """Drops whatever cannot change a result."""

    def visit(self, node: ast.AST) -> Any:
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_text or isinstance(node, ast.Import | ast.ImportFrom):
            return None
        for name in {"annotation", "returns", "exc"}.intersection(node._fields):
            setattr(node, name, None)
        return self.generic_visit(node)


@dataclass(frozen=True)
class _Piece:
    """A statement: its hash, the dotted names that it uses, and the attributes that it names."""

    hash: str
    uses: list[str]
    attributes: set[str]


def _imports(tree: ast.AST) -> dict[str, list[str]]:
    """Map each name that a module imports, in any scope, to what it may mean."""
    found = dict[str, list[str]]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for each in node.names:
                found.setdefault(each.asname or each.name, []).append(package + each.name)
    return found


def _piece(node: ast.AST, module: str, imports: Mapping[str, list[str]]) -> _Piece:
    uses, attributes = [], set[str]()
    for each in ast.walk(node):
        if isinstance(each, ast.Name):
            uses += imports.get(each.id, [f"{module}.{each.id}"])
        elif isinstance(each, ast.Attribute):
            owner = getattr(each.value, "id", "")
            if owner in imports:  # a module or a class, whose member is found by its dotted name
                uses += [f"{meaning}.{each.attr}" for meaning in imports[owner]]
            else:
                attributes.add(each.attr)
        elif (
            isinstance(each, ast.Constant)
            and isinstance(each.value, str)
            and each.value.isidentifier()
        ):
            uses += imports.get(each.value, [f"{module}.{each.value}"])  # an annotation in quotes
    bare = _WithoutWords().visit(node)
    # What each imported name means counts too; of Coverslip's own, not which file it is in.
    meanings = {
        name: [
            own.rpartition(".")[2] if own.startswith(_OWN) else own
            for own in sorted({*imports[name]})
        ]
        for name in _bare_names(bare) & imports.keys()
    }
    return _Piece(digest([ast.dump(bare), meanings]), uses, attributes)


def _bare_names(node: ast.AST) -> set[str]:
    """List the names that some code uses."""
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _named(body: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt]]:
    """Yield each statement that defines something, with each name that it defines."""
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for each in ast.walk(node):
                if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                    yield each.id, node


@cache
def _module(module: str) -> tuple[dict[str, list[str]], dict[str, list[tuple[str, _Piece]]]]:
    """Read one of Coverslip's modules: its imports, and the pieces of each name that it defines.

    Each piece comes after the attribute that makes it count, which is empty if it always does.
    """
    stem = _SOURCE.joinpath(*module.split("."))
    path = next((p for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.is_file()), None)
    tree = ast.parse(path.read_bytes() if path else "")
    imports, names = _imports(tree), dict[str, list[tuple[str, _Piece]]]()
    defined = list(_named(tree.body))
    names[""] = [  # whatever else runs when the module is imported
        ("", _piece(node, module, imports))
        for node in tree.body[bool(ast.get_docstring(tree)) :]
        if not isinstance(node, ast.Import | ast.ImportFrom)
        if all(node is not own for _, own in defined) and "TYPE_CHECKING" not in _bare_names(node)
    ]
    for name, node in defined:
        pieces = names.setdefault(name, [])
        if isinstance(node, ast.ClassDef):
            bases = [
                imports.get(ast.unparse(base).split("[")[0].split(".")[0], [_OWN])
                for base in node.bases
            ]
            foreign = any(
                not own.startswith((_OWN, "abc", "typing")) for base in bases for own in base
            )
            for key, member in _named(node.body):
                # An assignment may name the class's other members.
                bare = set() if isinstance(member, ast.FunctionDef) else _bare_names(member)
                piece = _piece(member, module, imports)
                # Python and libraries call some members that no code here names.
                attribute = "" if foreign or key.startswith("__") else key
                pieces.append(
                    (attribute, _Piece(name + piece.hash, piece.uses, piece.attributes | bare))
                )
            # A dataclass may be built by position, so the order of its fields counts.
            fields = [
                ast.unparse(each.target) for each in node.body if isinstance(each, ast.AnnAssign)
            ]
            if node.decorator_list or "NamedTuple" in map(ast.unparse, node.bases):
                pieces.append(("", _Piece(digest([name, fields]), [], set())))
            node.body = []
        pieces.append(("", _piece(node, module, imports)))
    if path and module == f"{_OWN}.reports.pages":
        texts = [each.read_text("utf-8") for each in files_below(path.with_name("templates"))]
        names["render"].append(
            ("", _Piece(digest(texts), [], set(re.findall(r"\.(\w+)", "".join(texts)))))
        )
    return imports, names


@cache
def _installed_with_methods() -> set[str]:
    """List the top-level modules of each package that offers a method."""
    offers = metadata.entry_points(group=GROUP)
    files = [file for each in offers if each.dist for file in each.dist.files or ()]
    return {file.parts[0].removesuffix(".py") for file in files}


def _files_of(top: str) -> dict[str, Path]:
    """List the files of a method's package, or of the user's own code. A library has none."""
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


@cache
def _other_package(top: str) -> list[tuple[str, _Piece]]:
    """Read a plugin or the user's own code, which counts whole as it may do anything."""
    pieces = []
    for name, path in _files_of(top).items():
        try:
            tree = ast.parse(path.read_bytes()) if path.suffix == ".py" else None
        except SyntaxError:
            tree = None  # nothing can import it
        if tree is None:
            pieces.append(_Piece(name + file_digest(path), [], set()))
            continue
        lines = sorted(
            ast.dump(n) for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)
        )
        imports = _imports(tree)
        uses = [each for own in imports.values() for each in own]
        piece = _piece(tree, top, imports)
        pieces.append(
            _Piece(name + digest([piece.hash, lines]), uses + piece.uses, piece.attributes)
        )
    return [("", piece) for piece in pieces]


def _pieces_of(name: str) -> list[tuple[str, _Piece]]:
    """Find the code that a dotted name means. A library's has none."""
    module, _, last = name.rpartition(".")
    if (top := name.partition(".")[0]) != _OWN:
        return _other_package(top)
    imports, names = _module(module) if module else ({}, {})
    if imports or len(names) > 1 or not module:
        found = names.get(last) or [("", _Piece("", imports.get(last, []), set()))]
        return found + names.get("", [])
    # It is an attribute: a class's own member, or else one that it inherits or an object has.
    member = [("", piece) for attribute, piece in _pieces_of(module) if attribute == last]
    return member or [("", _Piece("", [], {last}))]


def code_digest(entry_points: Iterable[str], members: Iterable[str] = ()) -> str:
    """Hash the code that can be reached from some dotted names, less installed libraries.

    Args:
        entry_points: Functions and classes, such as `coverslip.stats.metrics.auc`.
        members: The members of classes that the caller will use.
    """
    seen, named, hashes = set[str](), {"", *_ALWAYS_CALLED, *members}, set[str]()
    names, waiting = list(entry_points), list[tuple[str, _Piece]]()
    while names or any(attribute in named for attribute, _ in waiting):
        for name in dict.fromkeys(
            n if n.startswith(f"{_OWN}.") else n.partition(".")[0] for n in names
        ):
            waiting += [] if name in seen else _pieces_of(name)
            seen.add(name)
        reached = [piece for attribute, piece in waiting if attribute in named]
        waiting = [(attribute, piece) for attribute, piece in waiting if attribute not in named]
        names = [name for piece in reached for name in piece.uses]
        named.update(*(piece.attributes for piece in reached))
        hashes.update(piece.hash for piece in reached)
    return digest(sorted(hashes - {""}))


def dotted_name(thing: Any) -> str:
    """Name a function or a class as `code_digest` takes it."""
    return f"{thing.__module__}.{thing.__qualname__}"


def method_code(method: Method[Any], member: str, *callers: Any) -> str:
    """Hash the code behind a method's `fit` or `extract_patches`, and behind its `callers`."""
    return code_digest(
        map(dotted_name, [type(method), *callers]), [member, "outcome_type", "settings_type"]
    )


def source_digest(methods: Iterable[Method[Any]]) -> str:
    """Hash all of Coverslip's source and of some methods', quickly. If it is the same, so is each
    `code_digest`."""
    files = [path for path in files_below(_SOURCE / _OWN) if "__pycache__" not in path.parts]
    plugins = [
        name for each in methods if not (name := dotted_name(type(each))).startswith(f"{_OWN}.")
    ]
    return digest([list(map(file_digest, files)), [code_digest([name]) for name in plugins]])
