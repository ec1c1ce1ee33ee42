"""Hashes of a Python object and of all that its code refers to, which are the same in every process.

A notebook's class has no file to hash, and a pickle of it holds its cell's name and random numbers. So this walks what
a pickle would hold: users' functions and classes by their meaning, libraries' by their names, and data by value.
"""

import copyreg
import dis
import hashlib
import io
import random
import socket
import ssl
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import CellType, CodeType, FunctionType, GetSetDescriptorType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted
from pydantic import BaseModel

from brlbench.installed import BRLBENCH, is_installed, location, places_of
from brlbench.kernels.cache import is_ours, with_nested
from brlbench.problems.families import Family
from brlbench.problems.problem import Problem

_SCALARS = (bool, int, float, complex, type(None), type(...))
_LOCKS = type(threading.Lock()), type(threading.RLock())
_HANDLES = (*_LOCKS, threading.local, socket.socket, ssl.SSLContext)  # no pickle holds them, and they decide no number
# The engine seeds these for each episode. SciPy's distributions refer to one.
_GLOBAL_STREAMS = random.seed.__self__, np.random.random.__self__  # type: ignore[attr-defined]
_DERIVED = ("__pydantic_", "__dataclass_", "_abc_", "__signature__", "__firstlineno__", "__slotnames__")
_ANY_NAME = {"globals": globals, "eval": eval, "exec": exec, "__import__": __import__, "import_module": import_module}
_ANY_MEMBER = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller"}


class Walk:
    """Give `of` each object, then take `globals`. The package of `home` is the user's even if it is installed."""

    def __init__(self, home: Any, clean: Callable[[str], str] = str) -> None:
        self.codes: set[CodeType] = set()  # of the user's functions
        self.words: set[str] = set()  # the names in them, and all short strings
        self.unseen: list[Any] = []  # what no hash covers
        self.handles = 0  # locks and connections that were met
        self._package, self._clean = str(getattr(home, "__module__", "")).partition(".")[0], clean
        self._known: dict[int, tuple[Any, str]] = {}  # it holds each object, so that no other takes its id
        self._wanted: list[tuple[dict[str, Any], str]] = []  # namespaces and names
        self._modules: list[ModuleType] = []
        self._depth = 0
        self._attributes: set[str] = set()

    def of(self, value: Any) -> str:
        if type(value) in _SCALARS:
            return repr(value)
        if type(value) is str:
            self.words.update([value] * (len(value) < 1000))
            return repr(self._clean(value))
        if id(value) not in self._known:
            self._known[id(value)] = value, f"ancestor {self._depth}"
            self._depth += 1
            try:
                facts = " ".join(self._facts(value))
            except Exception:  # a user's object may raise anything
                facts = self._unseen(value)
            self._depth -= 1
            self._known[id(value)] = value, hashlib.sha256(facts.encode(errors="replace")).hexdigest()[:32]
        return self._known[id(value)][1]

    def whole(self, value: Any) -> tuple[str, list[tuple[str, str]]]:
        """Its hash, and those of its `globals`."""
        return self.of(value), [(name, self.of(each)) for name, each in self.globals()]

    def globals(self) -> Iterator[tuple[str, Any]]:
        """All that the code met so far may look up, and what `of` meets meanwhile. Names come with their modules'."""
        given = set[tuple[int, str]]()
        while wanted := {(id(scope), name): scope for scope, name in self._lookups() if (id(scope), name) not in given}:
            given.update(wanted)
            for (_, name), scope in wanted.items():
                yield f"{scope.get('__name__')}.{name}".removeprefix("__main__."), scope[name]

    def _lookups(self) -> Iterator[tuple[dict[str, Any], str]]:
        yield from ((scope, name) for scope, name in self._wanted if name in scope)
        for scope in map(vars, self._modules):
            names = self._attributes & scope.keys()
            if self._attributes & _ANY_MEMBER:
                names |= {name for name in scope if not name.startswith("__")}
            yield from ((scope, name) for name in sorted(names))

    def _facts(self, value: Any) -> Iterator[str]:
        yield (kind := type(value)).__name__
        if kind in (tuple, list):
            yield from map(self.of, list(value))
        elif kind in (dict, MappingProxyType):
            yield from (self.of(each) for item in list(value.items()) for each in item)
        elif kind in (set, frozenset):
            yield from sorted(map(self.of, list(value)))
        elif kind in (bytes, bytearray):
            yield hashlib.sha256(value).hexdigest()
        elif kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        elif isinstance(value, ModuleType):
            self._modules += [value] * self._is_users(value.__name__)
            yield value.__name__
        elif isinstance(value, type):
            yield from self._class(value)
        elif kind is FunctionType:
            yield from self._function(value)
        elif kind is CodeType:
            yield from self._code(value)
        elif isinstance(value, _HANDLES) or (isinstance(value, io.IOBase) and not _may_be_read(value)):
            self.handles += 1
        else:
            yield self.of(_contents(value))

    def _class(self, cls: type) -> Iterator[str]:
        yield cls.__qualname__
        if not self._is_users(cls.__module__):
            yield cls.__module__
            return
        members = {name: each for name, each in vars(cls).items() if not name.startswith(_DERIVED)}
        if issubclass(cls, BaseModel):  # which takes the defaults out of the class
            members["model_fields"] = [dict(field.__repr_args__()) for field in cls.model_fields.values()]
        yield from map(self.of, (type(cls), cls.__bases__, members))

    def _function(self, function: FunctionType) -> Iterator[str]:
        scope, code = function.__globals__, function.__code__
        if self._is_users(str(scope.get("__name__"))):
            yield self.of(code)
            for step in _steps(code):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    self._wanted.append((scope, step.argval))
                if step.opname.startswith("LOAD_") and _is_open_door(step, scope):
                    yield self._unseen(_ANY_NAME[step.argval])
            for name in _imports(code, scope.get("__package__")):
                yield self._imported(name)
        else:  # a library's, which may wrap a user's
            yield f"{scope.get('__name__')} {code.co_qualname}"
            if "<locals>" not in code.co_qualname:
                return
        defaults = function.__defaults__, function.__kwdefaults__
        yield from map(self.of, (function.__closure__, *defaults, function.__doc__, vars(function)))

    def _code(self, code: CodeType) -> Iterator[str]:
        """All but where it was written."""
        self.codes.add(code)
        self._attributes.update(code.co_names)
        arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
        names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
        yield from map(self.of, (code.co_code, code.co_exceptiontable, code.co_consts, names, arguments))

    def _imported(self, name: str) -> str:
        """A user's module is loaded now, since it would be once the function ran."""
        top, *_ = parts = name.split(".")
        if not (self._is_users(top) if top in sys.modules else any(map(_is_own, places_of(top)))):
            return top
        with suppress(ImportError):  # `from module import value` names no module
            import_module(name)
        return self.of([sys.modules.get(".".join(parts[:count])) for count in range(1, len(parts) + 1)])

    def _is_users(self, name: str) -> bool:
        if (top := name.partition(".")[0]) in ("__main__", self._package):
            return top == "__main__" or top not in ("brlbench", *sys.stdlib_module_names)
        place = location(sys.modules.get(name)) or location(sys.modules.get(top))
        return _is_own(Path(place)) if place else top not in sys.stdlib_module_names  # as for code from `exec`

    def _unseen(self, value: Any) -> str:
        self.unseen.append(value)
        return type(value).__name__


def is_code(value: Any) -> bool:
    return isinstance(value, type | FunctionType | ModuleType) or (callable(value) and hasattr(value, "__wrapped__"))


@cache
def _is_own(path: Path) -> bool:
    return not (path.is_relative_to(BRLBENCH) or is_installed(path))


def _contents(value: Any) -> Any:
    """What a pickle would hold, or should. It raises if there is no telling."""
    if any(value is shared for shared in _GLOBAL_STREAMS):
        return None
    if isinstance(value, CellType):
        return value.cell_contents
    if isinstance(value, weakref.ref):
        return value()
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return value.func
    if isinstance(value, classmethod | staticmethod):
        return value.__func__
    if isinstance(value, GetSetDescriptorType):
        return value.__name__
    if isinstance(value, Problem) and is_ours(type(value)) and not isinstance(value, Family):  # it caches as it is used
        return value.digest, value.protocol
    if is_jitted(value):
        return value.py_func, value.targetoptions, repr(value.locals)
    if hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray):  # PyTorch pickles an address
        return str(value.dtype), np.array(value.tolist())
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    reduced = copyreg.dispatch_table.get(type(value), lambda value: value.__reduce_ex__(4))(value)
    if isinstance(reduced, str):  # it is found by that name, as a function in a cache is
        return reduced, getattr(value, "__wrapped__", None) or getattr(value, "__module__", None)
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_open_door(step: dis.Instruction, scope: dict[str, Any]) -> bool:
    """Whether it loads a function that can reach any name. A network's `eval` method is none."""
    if step.opname == "LOAD_CONST" or step.argval not in _ANY_NAME:
        return False
    return step.argval == "import_module" or (step.opname == "LOAD_GLOBAL" and step.argval not in scope)


def _may_be_read(file: io.IOBase) -> bool:
    return not file.closed and file.readable()


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    return (step for part in with_nested(code) for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG")


def _imports(code: CodeType, package: str | None) -> Iterator[str]:
    """Each statement loads its level and its names before it imports."""
    steps = list(_steps(code))
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            module = resolve_name("." * level.argval + step.argval, package)
            yield from (f"{module}.{name}" for name in names.argval) if names.argval else [module]
