"""A user's kernels and memory, in a form that can be cached between processes.

Numba bakes into a function every global that it reads, and its own cache misses them all. A snapshot is a copy of
some functions, of those that they call and of the constants that they read, with a hash of all that. The copy is
what gets compiled, so later changes cannot come between the hash and the code. Anything of a kind that is not
listed here makes the whole `Opaque`: it is then compiled in each process.
"""

import dis
import hashlib
from collections import namedtuple
from collections.abc import Callable, Mapping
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

Copier = Callable[[], Any]


class Opaque(Exception):
    """Names what no hash could cover."""


class Snapshot:
    def __init__(self, functions: Mapping[str, Any]) -> None:
        _check_numba_is_not_extended()
        self._facts: list[Any] = [np.__version__, list(functions)]
        self._helpers: dict[int, Copier] = {}
        self._copiers = {name: self._function(getattr(f, "py_func", f)) for name, f in functions.items()}
        self.digest = hashlib.sha256(repr(self._facts).encode()).hexdigest()[:24]

    def copies(self) -> dict[str, Any]:
        return {name: copier() for name, copier in self._copiers.items()}

    def _value(self, value: Any, name: str, attributes: frozenset[str]) -> Copier:
        """`attributes` are the names that the code may look up in a module."""
        self._facts.append((name, type(value).__name__))
        if type(value) in _SCALARS or isinstance(value, np.number | np.bool_ | np.dtype):
            self._facts.append(value.tobytes() if isinstance(value, np.generic) else repr(value))
        elif type(value) is tuple:
            self._facts.append(len(value))
            items = [self._value(item, name, attributes) for item in value]
            return lambda: tuple(item() for item in items)
        elif type(value) is np.ndarray and value.dtype.kind in "biufc" and value.nbytes <= _LARGEST_CONSTANT:
            value = value.copy("A")
            self._facts.append((value.dtype.str, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()))
        elif known := _library_name(value):
            self._facts.append(known)
        elif is_jitted(value):
            return self._helper(value, name)
        elif type(value) is ModuleType:
            used = sorted(attributes.intersection(vars(value)))
            self._facts.append(used)
            members = {key: self._value(vars(value)[key], f"{name}.{key}", attributes - {key}) for key in used}
            return lambda: self._module(name, members)
        else:
            raise Opaque(f"it uses `{name}`")
        return lambda: value

    def _module(self, name: str, members: dict[str, Copier]) -> ModuleType:
        module = ModuleType(name)
        vars(module).update({key: member() for key, member in members.items()})
        return module

    def _helper(self, dispatcher: Any, name: str) -> Copier:
        options = dispatcher.targetoptions
        if options.keys() - _OPTIONS or dispatcher.locals or _has_fixed_signature(dispatcher):
            raise Opaque(f"`{name}` has a signature or unusual options")
        is_new = id(dispatcher) not in self._helpers
        if is_new:
            self._helpers[id(dispatcher)] = lambda: copier()
        self._facts.append(list(self._helpers).index(id(dispatcher)))
        if is_new:
            self._facts.append(sorted((key, sorted(v) if type(v) is set else v) for key, v in options.items()))
            made: list[Any] = []
            fill = self._function(dispatcher.py_func, lambda function: made.append(numba.jit(function, **options)))

            def copier() -> Any:
                if not made:
                    fill()
                return made[0]

        return self._helpers[id(dispatcher)]

    def _function(self, function: Any, on_creation: Callable[[Any], None] = lambda _: None) -> Copier:
        """`on_creation` gets the copy before its globals are copied, which may lead back to it."""
        if type(function) is not FunctionType or function.__kwdefaults__:
            raise Opaque(f"{function!r:.60} is not a plain function")
        if is_ours(function):
            self._facts.append(_library_name(function))
            return lambda: function
        code, number = function.__code__, len(self._facts)
        codes = list(with_nested(code))
        self._facts += map(_meaning, codes)
        attributes = frozenset(name for part in codes for name in part.co_names)
        read = sorted({name for part in codes for name in _globals_read(part)}.intersection(function.__globals__))
        names = {name: self._value(function.__globals__[name], name, attributes) for name in read}
        closure = zip(code.co_freevars, function.__closure__ or (), strict=True)
        cells = [self._value(cell.cell_contents, name, attributes) for name, cell in closure]
        defaults = self._value(function.__defaults__, "a default", attributes)

        def copier() -> FunctionType:
            scope, empty = {"__name__": __name__}, tuple(CellType() for _ in cells)
            copy = FunctionType(code, scope, None, defaults(), empty)
            copy.__qualname__ = f"{function.__name__}_{self.digest}_{number}"  # its symbol, in any process
            on_creation(copy)
            scope.update({name: value() for name, value in names.items()})
            for cell, value in zip(empty, cells, strict=True):
                cell.cell_contents = value()
            return copy

        return copier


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
