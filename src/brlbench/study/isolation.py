"""Python's imports, kept apart for each piece of a user's code, with a record of the files that it ran and read.

Libraries are shared. All else is imported afresh, so two helpers of one name never stand in for each other.
"""

import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from os.path import normpath
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from brlbench.installed import BRLBENCH, is_installed, location
from brlbench.study.reads import Reads

_MAIN = ("__main__", "__mp_main__")


class Imports(NamedTuple):
    path: list[str]
    modules: dict[str, ModuleType]
    without_bytecode: bool


class Isolation:
    """For code that lies in `home`, or in `package`, which counts as the user's even if it is installed."""

    def __init__(self, home: Path, package: Path | None = None) -> None:
        self.ran: set[Path] = set()
        self.code_names: set[str] = set()  # the same files, as their frames name them
        self.home, self.package, self.reads = home, package, Reads()
        self.owns = cache(self._owns)
        path = list(_entered[0][1].path if _entered else sys.path)
        first_own = next((i for i, entry in enumerate(path) if _is_users_folder(Path(entry).absolute())), len(path))
        path.insert(first_own, str(home))
        self._imports = Imports(path, {}, without_bytecode=True)  # bytecode can outlive a quick edit
        importlib.invalidate_caches()
        _watch_what_runs()

    @contextmanager
    def entered(self) -> Iterator[None]:
        if _entered and _entered[-1][0] is self:
            yield
            return
        _entered.append((self, self._swap(self._imports)))
        try:
            yield
        finally:
            self._imports = self._swap(_entered.pop()[1])
            files = (vars(module).get("__file__") for module in self._imports.modules.values())
            self.ran |= {Path(normpath(file)) for file in files if file}  # extension modules too

    def holds(self, code: CodeType) -> bool:
        return code.co_filename in self.code_names

    def _owns(self, file: str) -> bool:
        path = Path(normpath(file))
        if path.is_relative_to(BRLBENCH):
            return False
        return bool(self.package and path.is_relative_to(self.package)) or not is_installed(path)

    def _swap(self, new: Imports) -> Imports:
        modules = {
            name: module
            for name, module in list(sys.modules.items())
            if (place := location(module)) and self.owns(place) and name not in _MAIN
        }
        old = Imports(sys.path[:], modules, sys.dont_write_bytecode)
        for name in modules:
            del sys.modules[name]
        sys.modules.update(new.modules)
        sys.path[:], sys.dont_write_bytecode = new.path, new.without_bytecode
        return old


_entered: list[tuple[Isolation, Imports]] = []  # innermost last, each with what it displaced


def _is_users_folder(path: Path) -> bool:
    return path.is_dir() and not is_installed(path) and path != BRLBENCH.parent


@cache
def _watch_what_runs() -> None:
    """`import`, `importlib` and `runpy` all end in `exec`, though some leave no trace in `sys.modules`."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and _entered:
            isolation, file = _entered[-1][0], getattr(arguments[0], "co_filename", "")
            if file.endswith(".py") and isolation.owns(file) and Path(file).is_file():
                isolation.ran.add(Path(normpath(Path(file).absolute())))
                isolation.code_names.add(file)
        elif event == "open" and _entered:
            _note_file(arguments[0], writes=bool(arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_CREAT)))
        elif event == "os.rename" and _entered:
            _note_file(arguments[1], writes=True)

    sys.addaudithook(note)


def _note_file(file: Any, *, writes: bool) -> None:
    """If the user's code asked for it: the engine reads its own files meanwhile."""
    isolation, frame = _entered[-1][0], inspect.currentframe()
    while frame and not isolation.holds(frame.f_code):
        frame = frame.f_back
    name = "" if isinstance(file, int) else os.fsdecode(file)
    if frame and name and not name.endswith("RECORD") and isolation.owns(name):  # `owns` opens those itself
        isolation.reads.note(name, writes)
