"""How kernels are compiled.

Our kernels never allocate, so they run without Numba's reference counting, whose atomic operations on every
array of a state tuple would cost more than the arithmetic. Nothing uses `fastmath`: it changes bits.
"""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from inspect import isgeneratorfunction
from types import FunctionType
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.core import event
from numba.extending import overload

from brlbench.kernels.attributes import compiler_with
from brlbench.kernels.cache import cache_folder, compiling_into, name_for
from brlbench.kernels.references import by_reference

Kernel: TypeAlias = Callable[..., Any]
COMPILING_EVENTS = "brlbench:compile", "numba:compiler_lock"  # ours covers the wait for another process

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER = _OPTIONS | {"no_cpython_wrapper": True}
_ALLOCATING = {"_nrt": True}
# Numba optimises a function alone, and again in each caller. One that is kept small meanwhile is quick to compile,
# and its loops are unrolled only once, where their sizes are known.
_INLINE = _INNER | {"pipeline_class": compiler_with("alwaysinline", "optsize")}
_CALLED = _INNER | {"pipeline_class": compiler_with("noinline")}
_SELDOM = _INNER | {"pipeline_class": compiler_with("noinline", "optsize")}


def inline(function: Kernel) -> Kernel:
    """A small kernel, melted into its callers. Only other kernels can call it."""
    return numba.njit(function, **_INLINE)


def kernel(function: Kernel) -> Kernel:
    """A kernel that is large, so better called than copied. Only other kernels can call it."""
    return numba.njit(function, **_CALLED)


def seldom(function: Kernel) -> Kernel:
    """A `kernel` whose speed does not matter, as it runs once an episode. It compiles in a fraction of the time."""
    return numba.njit(function, **_SELDOM)


def by_kind(part: str = "") -> Callable[[Kernel], Any]:
    """An inline kernel that is chosen, when it is compiled, by the class of its first argument or of a field of it.

    As with `functools.singledispatch`, `@function.register(Kind)` adds a variant, and the function itself serves
    all other kinds.
    """

    def decorate(default: Any) -> Any:
        variants: dict[type, Kernel] = {}
        default.variants = variants

        def choose(state: Any, *_: Any) -> Kernel:
            kind = state.types[state.fields.index(part)] if part else state
            return variants.get(getattr(kind, "instance_class", type), default)

        overload(default, strict=False, jit_options=_INLINE)(choose)
        default.register = lambda kind: lambda variant: variants.setdefault(kind, variant)
        return default

    return decorate


def allocating(function: Kernel) -> Kernel:
    """A user's kernel, which may allocate even though its caller does not. Only other kernels can call it."""
    return numba.njit(getattr(function, "py_func", function), **_INNER | _ALLOCATING)


def public(function: Kernel) -> Kernel:
    """A kernel for users' kernels to call. Python can too, but what that takes is compiled only if it does."""
    dispatcher = numba.njit(function, **_OPTIONS | _ALLOCATING)
    from_python = wraps(function)(lambda *arguments, **named: dispatcher(*arguments, **named))
    overload(from_python, strict=False, jit_options=_INNER | _ALLOCATING)(lambda *_, **__: function)
    return from_python


class Entry:
    """A kernel that Python calls. It is compiled for each set of argument types, and cached across processes."""

    def __init__(self, function: Any, *, cached: bool = True, notice: str = "") -> None:
        """The `notice` is logged if it has to be compiled."""
        self.function, self._cached, self._notice = function, cached, notice
        self._by_types: dict[Any, Kernel] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled_for(*arguments)(*arguments)

    def compiled_for(self, *arguments: Any) -> Kernel:
        """A hot loop in Python can keep this, and spare the look at the types."""
        if (types := _type_of(arguments)) not in self._by_types:
            with event.trigger_event(COMPILING_EVENTS[0]):
                self._by_types[types] = self._compile(tuple(map(numba.typeof, arguments)))
        return self._by_types[types]

    def _compile(self, signature: tuple[Any, ...]) -> Kernel:
        if not isgeneratorfunction(self.function):  # a reference lasts only as long as the call
            signature = tuple(map(by_reference, signature))
        folder = cache_folder() / name_for(self.function, signature)
        with compiling_into(folder) if self._cached else nullcontext():
            if self._notice and not any(folder.glob("*/*")):
                logging.getLogger("brlbench").warning(self._notice)
            return numba.njit([signature], cache=self._cached, nogil=True, **_OPTIONS)(self.function)


entry = Entry


def _type_of(value: Any) -> Any:
    """Tells values apart as `numba.typeof` does, in a twentieth of its time."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.c_contiguous or flags.f_contiguous, flags.writeable
    return (type(value), *map(_type_of, value)) if isinstance(value, tuple) else type(value)


def bind(template: Any, label: str, /, **names: Any) -> Kernel:
    """A copy of a function that sees `names` as globals.

    This is how one loop serves every agent. Closures would do the same but miss Numba's cache. The label names
    the copy's cache entry and symbol, so it must tell apart all that `names` could be.
    """
    copy = FunctionType(template.__code__, template.__globals__ | names)
    copy.__qualname__ = f"{template.__qualname__}_{label}"
    return copy


def unbound(*_: Any, **__: Any) -> Any:
    """Stands in a template's module for a name that `bind` supplies."""
    raise NotImplementedError
