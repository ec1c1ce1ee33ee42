"""The files that a user's code may import later, found by reading it: a key is needed before the code has run."""

import ast
from collections.abc import Callable, Iterator
from pathlib import Path

from brlbench.installed import places_of

_BY_NAME = ("import_module", "__import__")
_BY_PATH = ("spec_from_file_location", "SourceFileLoader", "run_path", "run_module")


def with_imports(files: list[Path], is_users: Callable[[str], bool]) -> list[Path]:
    """These files, then those that they import, directly or through each other, going by the present `sys.path`."""
    found = list(files)
    for path in found:
        for imported in _candidates(path) if path.suffix == ".py" else ():
            if imported not in found and is_users(str(imported)) and imported.is_file():
                found.append(imported)
    return found


def _candidates(path: Path) -> Iterator[Path]:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, OSError):  # Python will report it, if the import is ever reached
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _absolute(alias.name)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(path.parents):
            for alias in node.names:
                dotted = f"{node.module or ''}.{alias.name}"
                yield from _along(path.parents[node.level - 1], dotted) if node.level else _absolute(dotted)
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)):
        for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
            yield from _called_for(call, path.parent)


def _called_for(call: ast.Call, folder: Path) -> Iterator[Path]:
    """A name that is computed as the code runs could be that of any module beside it."""
    called = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    name = call.args[0].value if call.args and isinstance(call.args[0], ast.Constant) else None
    if called in _BY_NAME and isinstance(name, str) and not name.startswith("."):
        yield from _absolute(name)
    elif called in (*_BY_NAME, *_BY_PATH):
        yield from sorted(folder.glob("*.py"))
        for package in sorted(folder.glob("*/__init__.py")):
            yield from sorted(package.parent.rglob("*.py"))


def _absolute(dotted: str) -> Iterator[Path]:
    top, _, rest = dotted.partition(".")
    for place in places_of(top):
        yield from (place / "__init__.py", *_along(place, rest)) if place.is_dir() else [place]


def _along(folder: Path, dotted: str) -> Iterator[Path]:
    """To import a.b runs a as well."""
    for part in filter(None, dotted.split(".")):
        yield folder / f"{part}.py"
        folder /= part
        yield folder / "__init__.py"
