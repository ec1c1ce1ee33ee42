"""A user's kernels and memory, in a form that can be cached between processes.

Numba bakes into a function every global that it reads, and its own cache misses them all. A snapshot is a copy of
some functions, of those that they call and of the constants that they read, with a hash of all that. The copy is
what gets compiled, so later changes cannot come between the hash and the code. Anything of a kind that is not
listed here makes the whole `Opaque`: it is then compiled in each process.
"""

import dis
import hashlib
from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.typing.templates import builtin_registry
from numba.extending import is_jitted

from brlbench.kernels.cache import is_ours, with_nested

_SCALARS = (bool, int, float, complex, str, bytes, type(None), type(...))
_LIBRARIES = ("builtins", "math", "cmath", "operator", "_operator", "numpy")  # Numba itself implements them
_OPTIONS = {"nopython", "nogil", "boundscheck", "fastmath", "error_model", "inline", "forceinline", "no_cfunc_wrapper"}
_LARGEST_CONSTANT = 10**6  # bytes; Numba refers to a larger array by its address
_RECORD = "record:"


class Opaque(Exception):
    """Names what no hash could cover."""


class Snapshot:
    def __init__(self, functions: Mapping[str, Any]) -> None:
        _check_numba_is_not_extended()
        self._facts: list[Any] = [np.__version__, list(functions)]
        self._made: list[FunctionType] = []
        self._helpers: dict[int, Any] = {}  # their copies, by the id of each
        self.copies = {name: self._function(getattr(f, "py_func", f)) for name, f in functions.items()}
        self.digest = hashlib.sha256(repr(self._facts).encode()).hexdigest()[:24]
        for number, copy in enumerate(self._made):
            copy.__qualname__ = f"{copy.__name__}_{self.digest}_{number}"  # its symbol, in any process

    def _value(self, value: Any, name: str, attributes: frozenset[str]) -> Any:
        """Notes it, and gives its copy. `attributes` are the names that the code may look up in a module."""
        self._facts.append((name, type(value).__name__))
        if type(value) in _SCALARS or isinstance(value, np.number | np.bool_ | np.dtype):
            self._facts.append(value.tobytes() if isinstance(value, np.generic) else repr(value))
        elif type(value) is tuple:
            self._facts.append(len(value))
            value = tuple(self._value(item, name, attributes) for item in value)
        elif type(value) is np.ndarray and value.dtype.kind in "biufc" and value.nbytes <= _LARGEST_CONSTANT:
            value = value.copy("A")
            self._facts.append((value.dtype.str, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()))
        elif known := _library_name(value):
            self._facts.append(known)
        elif is_jitted(value):
            value = self._helper(value, name)
        elif type(value) is ModuleType:
            members, value = vars(value), ModuleType(name)
            self._facts.append(used := sorted(attributes.intersection(members)))
            vars(value).update({key: self._value(members[key], f"{name}.{key}", attributes - {key}) for key in used})
        else:
            raise Opaque(f"it uses `{name}`")
        return value

    def _helper(self, dispatcher: Any, name: str) -> Any:
        options = dispatcher.targetoptions
        if options.keys() - _OPTIONS or dispatcher.locals or _has_fixed_signature(dispatcher):
            raise Opaque(f"`{name}` has a signature or unusual options")
        if id(dispatcher) not in self._helpers:
            self._facts.append(sorted((key, sorted(v) if type(v) is set else v) for key, v in options.items()))
            self._function(dispatcher.py_func, dispatcher)
        self._facts.append(list(self._helpers).index(id(dispatcher)))
        return self._helpers[id(dispatcher)]

    def _function(self, function: Any, dispatcher: Any = None) -> FunctionType:
        if type(function) is not FunctionType or function.__kwdefaults__:
            raise Opaque(f"{function!r:.60} is not a plain function")
        if is_ours(function):
            self._facts.append(_library_name(function))
            return function
        code, scope = function.__code__, function.__globals__
        self._facts += map(_meaning, codes := list(with_nested(code)))
        attributes = frozenset(name for part in codes for name in part.co_names)
        cells = tuple(CellType() for _ in code.co_freevars)
        defaults = self._value(function.__defaults__, "a default", attributes)
        self._made.append(copy := FunctionType(code, {"__name__": __name__}, None, defaults, cells))
        if dispatcher:  # before what it reads, which may lead back to it
            self._helpers[id(dispatcher)] = numba.jit(copy, **dispatcher.targetoptions)
        read = sorted({name for part in codes for name in _globals_read(part)}.intersection(scope))
        copy.__globals__.update({name: self._value(scope[name], name, attributes) for name in read})
        for name, cell, original in zip(code.co_freevars, cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._value(original.cell_contents, name, attributes)
        return copy


def _has_fixed_signature(dispatcher: Any) -> bool:
    try:
        for signature in dispatcher.signatures[:1]:
            dispatcher.compile(signature)  # it has that one, so this costs nothing
    except RuntimeError:
        return True
    return False


def _meaning(code: CodeType) -> tuple[Any, ...]:
    """All but where it was written."""
    constants = [constant.co_name if isinstance(constant, CodeType) else constant for constant in code.co_consts]
    arguments = code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames
    return code.co_code, code.co_exceptiontable, constants, code.co_names, code.co_freevars, arguments


@cache
def _globals_read(code: CodeType) -> frozenset[str]:
    return frozenset(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")


def _library_name(value: Any) -> str | None:
    """Of a module, class or function whose compiled form only the versions decide."""
    name = getattr(value, "__name__", None)
    module = name if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    if not (isinstance(name, str) and isinstance(module, str)):
        return None
    return f"{module} {name}" if module.partition(".")[0] in _LIBRARIES or module.startswith("brlbench.") else None


def _check_numba_is_not_extended() -> None:
    """An `overload` changes what a library's function or an array's method does, with no trace in its callers."""
    for template in (*builtin_registry.functions, *builtin_registry.attributes):
        module = getattr(template, "_overload_func", template).__module__
        if module and module.partition(".")[0] not in ("numba", "brlbench", "abc"):  # Numba makes some with no home
            raise Opaque(f"{module} extends Numba")


def portable(memory: Any) -> Any:
    """The same memory, with each named tuple of a user's as one of a class that every process has."""
    if isinstance(memory, tuple):
        if is_ours(type(memory)):
            return memory
        items = map(portable, memory)
        return _record(" ".join(memory._fields))(*items) if hasattr(memory, "_fields") else tuple(items)
    if type(memory) in _SCALARS or type(memory) is np.ndarray or isinstance(memory, np.generic):
        return memory
    raise Opaque(f"its memory holds a {type(memory).__name__}")


@cache
def _record(fields: str) -> Any:
    """Numba tells such classes apart by their names, and pickle finds them by their qualified names."""
    cls: Any = namedtuple(f"Memory_{hashlib.sha256(fields.encode()).hexdigest()[:8]}", fields, rename=True)  # type: ignore[misc]
    cls.__qualname__ = _RECORD + fields
    return cls


def __getattr__(name: str) -> Any:
    if not name.startswith(_RECORD):
        raise AttributeError(name)
    return _record(name.removeprefix(_RECORD))
