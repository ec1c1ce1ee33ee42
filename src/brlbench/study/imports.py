"""The local modules that a user's agent imports: editing one must recompute its cells."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from brlbench.study.sources import read_bytes


def imported_files(module: Path, root: Path) -> list[Path]:
    """The Python files under `root` that a module imports, directly or through each other."""
    found = [module]
    for path in found:
        for imported in _candidates(path, root):
            if imported not in found and imported.is_relative_to(root) and imported.is_file():
                found.append(imported)
    return found[1:]


def _candidates(path: Path, root: Path) -> Iterator[Path]:
    with suppress(SyntaxError):  # Python will report it, if the import is ever reached
        for node in ast.walk(ast.parse(read_bytes(path))):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from _along(root, alias.name)
            elif isinstance(node, ast.ImportFrom) and node.level <= len(path.parents):
                for alias in node.names:
                    base = path.parents[node.level - 1] if node.level else root
                    yield from _along(base, f"{node.module or ''}.{alias.name}")


def _along(folder: Path, dotted: str) -> Iterator[Path]:
    """To import a.b runs a as well."""
    for part in filter(None, dotted.split(".")):
        yield folder / f"{part}.py"
        folder /= part
        yield folder / "__init__.py"
