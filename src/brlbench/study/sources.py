"""The files that a study names, kept so that its archive can give the study back."""

import hashlib
import os
from pathlib import Path
from typing import Any

from brlbench import limits
from brlbench.contract.agent import Agent
from brlbench.errors import Error
from brlbench.problems.problem import Problem
from brlbench.study.document import Document, as_yaml
from brlbench.study.held_code import HeldCode


class Sources:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.normpath(folder))
        self.files: dict[str, bytes] = {}  # by a relative path that stays within the study's folder
        self.agents: dict[str, Agent] = {}  # these two are by name: what a caller has in hand, and no file holds
        self.problems: dict[str, Problem] = {}
        self.held: dict[str, HeldCode] = {}  # the code of those: by an agent's name, and by a family's digest
        self._renamed: dict[str, str] = {}

    def add(self, written: str) -> str:
        """Gives its name in `files`."""
        path = locate(self.folder, written)
        name = self.name_of(path)
        if Path(name) != Path(written):
            self._renamed[written] = name
        self.files[name] = read_bytes(path)
        return name

    def read(self, written: str) -> bytes:
        """What is parsed is then what is archived."""
        return self.files[self.add(written)]

    def name_of(self, path: Path) -> str:
        if path.is_relative_to(self.folder):
            return str(path.relative_to(self.folder))
        return f"external/{hashlib.sha256(os.fsencode(path.parent)).hexdigest()[:8]}/{path.name}"

    def portable_text(self, document: Document) -> str:
        """The study as written, unless it must name files that lay outside its folder."""
        return as_yaml(self._rename(document.data)) if self._renamed else document.text

    def _rename(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self._rename(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self._rename(value) for value in data]
        if not isinstance(data, str):
            return data
        file, _, class_name = data.rpartition(":")
        return f"{self._renamed[file]}:{class_name}" if file in self._renamed else self._renamed.get(data, data)


def locate(folder: Path, written: str) -> Path:
    if "\0" in written:
        raise Error(f"{written!r} is not a path")
    return Path(os.path.normpath(folder / os.path.expanduser(written)))  # noqa: PTH111 (Path's raises on ~x)


def read_bytes(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > limits.DATA_FILE_BYTES:
            raise Error(f"{path.name} has {size:,} bytes, past the limit of {limits.DATA_FILE_BYTES:,}")
        if not path.is_file():
            raise Error(f"{path} is not a file")
        return path.read_bytes()
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
