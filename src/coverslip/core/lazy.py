"""A package's public names, loaded on first use so that the command starts quickly."""

import ast
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_exports(package: str, path: str) -> Callable[[str], Any]:
    """Make a package's `__getattr__` from the imports that its file shows to type checkers."""

    @cache
    def modules() -> dict[str, str]:
        nodes = ast.walk(ast.parse(Path(path).read_bytes()))
        imports = (node for node in nodes if isinstance(node, ast.ImportFrom) and node.col_offset)
        return {each.name: str(node.module) for node in imports for each in node.names}

    def load(name: str) -> Any:
        if name not in modules():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(modules()[name]), name)

    return load
