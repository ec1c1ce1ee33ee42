"""A YAML file as plain data that remembers its lines, so that errors can name their place."""

import io
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from brlbench import limits
from brlbench.errors import Error
from brlbench.fields import COMMA_ADVICE, explain

Place = tuple[str | int, ...]
_TYPED = [f"tag:yaml.org,2002:{kind}" for kind in ("int", "float", "bool", "null")]
_SPACES = r"[ \u00a0\u2000-\u200b\u202f\u3000]"
_LAYOUT = re.compile(
    rf"^(?:{_SPACES}|-)+|(?<=[:,\[{{]){_SPACES}+|(?<!{_SPACES}){_SPACES}+(?=[:,#\]}}]|$)", re.MULTILINE
)


class PlacedError(Error):
    """An error that already says where it is."""


class Document:
    def __init__(self, path: Path, text: str | None = None) -> None:
        """`text` stands in for the file. Its author never saw its lines, so errors name none."""
        self._is_file = text is None
        self.path, self._yaml, self._values = path, YAML(typ="safe", pure=True), 0
        self._lines: dict[Place, int] = {}
        self.overridden: dict[Any, Place] = {}  # keys that the experiment being read gives for itself, and where
        with self.at():
            self.text = _read(path) if text is None else text
            try:
                with warnings.catch_warnings(action="ignore"):
                    root = self._yaml.compose(_with_plain_spaces(self.text))
            except RecursionError:
                raise Error(f"nesting is past the limit of {limits.STUDY_NESTING} levels") from None
            except (YAMLError, ValueError, AssertionError, OverflowError) as error:
                raise self._syntax_error(error) from None
            if not isinstance(root, MappingNode):
                raise Error("a study is made of keys and values, such as `tests: [GC]` and `agents: [random]`")
            self.data: dict[str, Any] = self._convert(root, ())

    @contextmanager
    def at(self, *place: str | int, known: Collection[str] = ()) -> Iterator[None]:
        """Give the file and line of `place` to any error within. `known` are the keys allowed there."""
        try:
            yield
        except ValidationError as error:
            inner, message = explain(error, known)
            raise self._error((*place, *inner), message) from None
        except PlacedError:
            raise
        except Error as error:
            raise self._error(place, str(error)) from None

    def _error(self, place: Place, message: str) -> PlacedError:
        place = _fold((*self.overridden.get(place[0], ()), *place) if place else ())
        while place and place not in self._lines:
            place = place[:-1]
        return self._error_on(self._lines[place] if place else None, message)

    def _error_on(self, line: int | None, message: str) -> PlacedError:
        if not self._is_file:
            return PlacedError(message)
        return PlacedError(f"{self.path.name}{'' if line is None else f', line {line + 1}'}: {message}")

    def _syntax_error(self, error: Exception) -> PlacedError:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or str(error)
        if "\\t" in str(problem):
            problem = "a tab; indent with spaces"
        if (start := getattr(error, "context_mark", None)) and mark and start.line != mark.line:
            problem = f"{problem} ({getattr(error, 'context', '')} from line {start.line + 1})"
        return self._error_on(mark and mark.line, f"not valid YAML: {problem}")

    def _convert(self, node: Node, place: Place, depth: int = 0) -> Any:
        self._values += 1
        self._lines.setdefault(_fold(place), node.start_mark.line)
        if self._values > limits.STUDY_VALUES:
            raise Error(f"with its aliases expanded, it is past the limit of {limits.STUDY_VALUES:,} values")
        if depth > limits.STUDY_NESTING:
            raise self._error(place, f"nesting is past the limit of {limits.STUDY_NESTING} levels")
        if isinstance(node, SequenceNode):
            return [self._convert(item, (*place, i), depth + 1) for i, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._convert_mapping(node, place, depth)
        if node.tag not in _TYPED or (_fold(place[-1:]) == ("name",) and node.value):
            return node.value
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._yaml.constructor.construct_object(node)
        except (ValueError, LookupError):
            raise self._error(place, f"cannot read the value {node.value!r:.60}") from None

    def _convert_mapping(self, node: MappingNode, place: Place, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own, seen = {}, set()
        for key, value in node.value:
            line = key.start_mark.line
            if not isinstance(key, ScalarNode):
                raise self._error_on(line, "a key must be a word; put quotes around text with { or [")
            if key.value.isdigit() and value.value == "":
                raise self._error_on(line, f"',{key.value}' has a comma: {COMMA_ADVICE}")
            if key.value.lower() in seen:
                raise self._error_on(line, f"duplicate key '{key.value}'")
            seen.add(key.value.lower())
            if key.value != "<<":
                self._lines[_fold((*place, key.value))] = line
                own[key.value] = self._convert(value, (*place, key.value), depth + 1)
                continue
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                if not isinstance(source, MappingNode):
                    raise self._error_on(line, "<< merges only keys and values")
                inherited = self._convert(source, place, depth + 1) | inherited
        return inherited | own


def as_yaml(data: Any) -> str:
    YAML().dump(data, text := io.StringIO())
    return text.getvalue()


def _read(path: Path) -> str:
    if (size := path.stat().st_size) > limits.STUDY_BYTES:
        raise Error(f"{size:,} bytes are past the limit of {limits.STUDY_BYTES:,}; put large arrays in an .npz file")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Error("the file is not UTF-8 text; save it with that encoding") from None


def _with_plain_spaces(text: str) -> str:
    """Text pasted from a web page or a mail has no-break spaces, which YAML takes for letters. Names keep theirs."""
    return _LAYOUT.sub(lambda layout: re.sub(_SPACES, " ", layout[0].replace("\u200b", "")), text)


def _fold(place: Place) -> Place:
    return tuple(part.lower() if isinstance(part, str) else part for part in place)
