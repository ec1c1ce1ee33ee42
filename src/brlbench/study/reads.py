"""What a user's code takes from outside itself: files and environment variables, each with a fingerprint.

A name is `$VARIABLE`, an absolute path, `./path` from the current folder, a path from the study's folder, or `=name`
for a Python value that an external agent in hand uses.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from brlbench.kernels.cache import cache_folder
from brlbench.redaction import is_secret

Inputs = set[tuple[str, str]]  # names and fingerprints
ABSENT, WRITTEN = "", "written"  # the last is for what the code writes itself, and so is no input
VALUE = "="
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/share/zoneinfo/")
_BYPRODUCTS = (".pyc", ".nbi", ".nbc")


class Reads:
    """The files that some code has opened since it was loaded."""

    def __init__(self) -> None:
        self._since, self._cwd, self._ignored = time.time_ns(), Path.cwd(), (*_SYSTEM, f"{cache_folder()}{os.sep}")
        self._stamps: dict[Path, tuple[int, ...]] = {}  # of those read, when they first were
        self._written, self._relative = set[Path](), set[Path]()

    def note(self, file: str, writes: bool) -> None:
        path = Path(os.path.normpath(Path(file).absolute()))
        if str(path).startswith(self._ignored) or file.endswith(_BYPRODUCTS):
            return
        if path == Path(os.path.normpath(self._cwd / file)) and not Path(file).is_absolute():
            self._relative.add(path)
        if writes:
            self._written.add(path)
        elif path not in self._stamps and not os.path.isdir(path):  # noqa: PTH112 (Path's can raise)
            self._stamps[path] = stamp(path)

    def settled(self) -> dict[Path, tuple[int, ...]]:
        """The stamps of those that must not change. A newer file may be the output of a program that the code ran."""
        return {path: was for path, was in self._read().items() if was and was[-1] <= self._since}

    def inputs(self, folder: Path) -> Inputs:
        """Temporary files, which are gone, are left out."""
        read = {(path, fingerprint(path)) for path, was in self._read().items() if not was or stamp(path)}
        written = {(path, WRITTEN) for path in self._written.copy() if stamp(path)}
        return {(self.name(path, folder), mark) for path, mark in read | written}

    def name(self, path: Path, folder: Path) -> str:
        return name_of(os.path.relpath(path, self._cwd) if path in self._relative else str(path), folder)

    def _read(self) -> dict[Path, tuple[int, ...]]:
        """From a copy, since an external agent's threads go on opening files."""
        return {path: was for path, was in self._stamps.copy().items() if path not in self._written}


def name_of(file: str, folder: Path) -> str:
    path = Path(os.path.normpath(file))
    if not path.is_absolute():
        return f"./{path}"
    return str(path.relative_to(folder) if path.is_relative_to(folder) and path.name[:1] not in "$=" else path)


def changed(inputs: Inputs, folder: Path, cwd: Path, values: Mapping[str, str] = {}) -> dict[str, str]:
    """The present fingerprints of those that are not as they were. `values` has those of Python values."""
    written = {_path(name, folder, cwd) for name, was in inputs if was == WRITTEN}
    kept = [(name, was) for name, was in sorted(inputs) if _path(name, folder, cwd) not in written]
    return {name: now for name, was in kept if (now := values.get(name) or present(name, folder, cwd)) != was}


def present(name: str, folder: Path, cwd: Path) -> str:
    if not name.startswith("$"):
        return fingerprint(_path(name, folder, cwd))
    return hashlib.sha256(os.fsencode(os.environ[name[1:]])).hexdigest()[:16] if name[1:] in os.environ else ABSENT


def shown(name: str) -> str:
    return f"`{name[1:]}`" if name.startswith(VALUE) else name.removeprefix("./")


def files_named(text: str, parameters: Any, home: Path, folder: Path, cwd: Path) -> Iterator[str]:
    """By a string in the code or a parameter: a library in C opens its files unseen. The code lies in `home`."""
    for word in {*re.findall(r"""["']([\w./~-]+\.\w+)["']""", text), *strings_in(parameters)}:
        for file in (os.path.expanduser(word), str(home / word), str(folder / word)):  # noqa: PTH111 (raises on ~x)
            if not file.endswith(".py") and os.path.isfile(cwd / file) and stamp(cwd / file)[0]:  # noqa: PTH113
                yield name_of(file, folder)


def variables_named(text: str) -> Iterable[str]:
    if not re.search(r"\b(environ|getenv)\b", text):
        return []
    direct = re.findall(r"""(?:environ|getenv)(?:\.get)?[(\[]["'](\w+)["']""", text)
    named = [*direct, *re.findall(r"""["']([A-Z][A-Z0-9_]+)["']""", text)]
    return {f"${name}" for name in named if not is_secret(name)}  # not even a key's hash is stored


def stamp(path: Path) -> tuple[int, ...]:
    """Differs after any write, even one that was undone."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def fingerprint(path: Path) -> str:
    return _hash(path.absolute(), stamp(path))


@lru_cache(100_000)
def _hash(path: Path, _stamp: tuple[int, ...]) -> str:
    try:
        if path.is_file():  # a pipe would never end
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except (OSError, ValueError):
        pass
    return ABSENT


def _path(name: str, folder: Path, cwd: Path) -> Path:
    return Path(os.path.normpath((cwd if name.startswith("./") else folder) / name))


def strings_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for value in data.values() if isinstance(data, dict) else data:
            yield from strings_in(value)
