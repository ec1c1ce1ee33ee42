"""A user's module that a study names, and every file that its results depend on.

This is the only place that runs a user's code because of its name.
"""

import hashlib
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from brlbench import global_streams
from brlbench.errors import Error, describe_exception, suggestion
from brlbench.installed import is_installed, places_of
from brlbench.study.imports import with_imports
from brlbench.study.isolation import Isolation
from brlbench.study.reads import stamp
from brlbench.study.sources import Sources, locate, read_bytes

_loaded: dict[tuple[str, Path, tuple[str, ...]], "UserCode"] = {}


def user_code(source: str, folder: Path, listed: Sequence[str] = ()) -> "UserCode":
    """`file.py` or `package.module`, for a study in `folder`, as it is now. `listed` are other files that it uses."""
    if source == "__main__":
        raise Error("`__main__` is no file that a study could load: name the file, or pass the object from Python")
    key = source, folder, tuple(listed)
    if key not in _loaded or _loaded[key].changed_files():
        _loaded[key] = UserCode(*key)
    return _loaded[key]


def already_loaded(written: str, folder: Path, listed: Sequence[str]) -> "UserCode | None":
    """The code of a class or a function, as a study names it."""
    return _loaded.get((written.rpartition(":")[0], folder, tuple(listed)))


def forget_loaded_code() -> None:
    """For a new run: a module holds what it read when it was loaded, and what was done with it since."""
    _loaded.clear()


def member(module: ModuleType, source: str, name: str, kind: str) -> Any:
    """`source` and `kind`, such as "class", are for the message."""
    if not hasattr(module, name):
        known = [key for key, value in vars(module).items() if callable(value)]
        raise Error(f"{source} has no {kind} '{name}'; {suggestion(name, known)}")
    return getattr(module, name)


class UserCode(Isolation):
    def __init__(self, source: str, folder: Path, listed: Sequence[str]) -> None:
        self.source, self._listed = source, listed
        self._script = locate(folder, source) if source.endswith(".py") else None
        others = [locate(folder, file) for file in listed]
        self._stamps = {path: stamp(path) for path in [*filter(None, [self._script]), *others]}
        home, package = (self._script.parent, None) if self._script else (folder, _package_of(source, folder))
        super().__init__(home, package)
        with self.entered(), global_streams.borrowed(0):
            self._module = self._load()
        with self.entered():
            self._search_path = [Path(entry).absolute() for entry in sys.path]
            named = with_imports([Path(self._module.__file__ or "")], self.owns)
            self._modules = with_imports([*named, *sorted(self.ran - {*named})], self.owns)
        self._stamps = {path: stamp(path) for path in self._modules} | self._stamps
        hashes = (hashlib.sha256(read_bytes(path)).digest() for path in [*self._modules, *others])
        # Equal code in two folders may read different files.
        place = Sources(folder).name_of(self._script) if self._script else source
        code, place = (hashlib.sha256(part).hexdigest() for part in (b"".join(hashes), os.fsencode(place)))
        self.digest = f"{code[:16]}.{place[:8]}"

    @cached_property
    def text(self) -> str:
        return "\n".join(read_bytes(path).decode(errors="replace") for path in self._modules if path.suffix == ".py")

    def get(self, name: str, kind: str) -> Any:
        with self.entered():
            return member(self._module, self.source, name, kind)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the code within this. If it ends without an error, `digest` and `reads` are true of what it computed."""
        with self.entered(), global_streams.borrowed(0):
            yield
        for path in self.ran - self._stamps.keys():  # what was loaded as it ran is not in the digest
            self.reads.note(str(path), writes=False)
        if changed := self.changed_files():
            raise Error(f"{changed[0]} changed during the run; run the same command again")

    def changed_files(self) -> list[Path]:
        stamps = self._stamps | self.reads.settled()
        return [path for path, was in stamps.items() if stamp(path) != was]

    def keep_in(self, sources: Sources) -> None:
        """Modules from elsewhere are kept beside the code, under the names that import them."""
        if self._script:
            sources.add(self.source)
        home = Path(sources.name_of(self._script)).parent if self._script else Path()
        for path in self._modules:
            if path.is_relative_to(sources.folder) and not is_installed(path):
                sources.add(os.path.relpath(path, sources.folder))
                continue
            roots = [root for root in self._search_path if path.is_relative_to(root)]
            root = max(roots, key=lambda root: len(root.parts), default=None) or _above_package(path)
            name, content = str(home / path.relative_to(root)), read_bytes(path)
            if sources.files.setdefault(name, content) != content:
                sources.files[sources.name_of(path)] = content
        for file in self._listed:
            sources.add(file)

    def _load(self) -> ModuleType:
        code = read_bytes(self._script) if self._script else b""
        try:
            if not self._script:
                return importlib.import_module(self.source)
            module = ModuleType(f"brlbench_agent_{hashlib.sha256(bytes(self._script) + code).hexdigest()[:16]}")
            module.__file__ = str(self._script)
            sys.modules[module.__name__] = module  # pydantic and dataclasses look for it
            exec(compile(code, self._script, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise Error(f"cannot load {self.source}: {describe_exception(error)}") from None
        return module


def _package_of(source: str, folder: Path) -> Path | None:
    with Isolation(folder).entered():
        return next(iter(places_of(source.partition(".")[0])), None)


def _above_package(path: Path) -> Path:
    return next((folder for folder in path.parents if not (folder / "__init__.py").exists()), path.parent)
