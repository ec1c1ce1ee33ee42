"""Where compiled code is kept, and how processes share it.

Numba's own cache misses an edit to a function that is called, and processes that compile two signatures at once can
leave its index pointing at each other's code. So each signature of each entry point has a folder of its own, named by
a hash of all the source that it reaches.
"""

import fcntl
import gc
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from platformdirs import user_cache_path

_PACKAGE = f"{Path(__file__).parents[1]}/"
_SETTINGS_THAT_CHANGE_CODE = (
    "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "ENABLE_AVX", "CPU_NAME", "CPU_FEATURES", "USING_SVML",
    "DEBUGINFO_DEFAULT", "DEBUG_JIT",
)  # fmt: skip


@cache
def cache_folder() -> Path:
    """One for each CPU type, and for each version and setting of the compiler."""
    settings = [getattr(numba.config, name, None) for name in _SETTINGS_THAT_CHANGE_CODE]
    compiler = numba.__version__, llvmlite.__version__, binding.get_host_cpu_features().flatten()
    options = [_source_hash(f"{_PACKAGE}kernels/{name}.py") for name in ("jit", "attributes", "references")]
    folder = Path(numba.config.CACHE_DIR or user_cache_path("brlbench")) / _hash(compiler, settings, options)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def is_ours(thing: Any) -> bool:
    """Whether a class or a function is part of brlbench."""
    return str(getattr(thing, "__module__", "")).startswith("brlbench.")


def name_for(function: FunctionType, signature: tuple[Any, ...]) -> str:
    """Differs whenever the compiled code could."""
    records = list(_records(signature))
    layout = [(record.__module__, record._fields) for record in records]
    return f"{function.__qualname__}_{_hash(str(signature), layout, sorted(_reached(function, records)))}"


@contextmanager
def compiling_into(folder: Path) -> Iterator[None]:
    """One process compiles while the others wait, on a file system that has locks; elsewhere they all do."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        before, collecting = numba.config.CACHE_DIR, gc.isenabled()
        numba.config.CACHE_DIR = str(folder)
        gc.disable()  # it would spend an eighth of the time on the compiler's many small objects
        try:
            yield
        finally:
            numba.config.CACHE_DIR = before
            if collecting:
                gc.enable()


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def _records(kinds: Any) -> Iterator[Any]:
    """The classes of the named tuples among some Numba types."""
    for kind in kinds:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class
        if isinstance(kind, numba.types.BaseTuple):
            yield from _records(kind)


def _reached(root: FunctionType, records: list[Any]) -> set[str]:
    """Hashes of our files whose functions the root may call, and of the constants that those read."""
    facts, functions = set(), [root]
    for function in functions:
        if (file := function.__code__.co_filename).startswith(_PACKAGE):  # a user's function is named by its hash
            facts.add(_source_hash(file))
        variants = [variant for kind, variant in getattr(function, "variants", {}).items() if kind in records]
        for name, value in [*_globals_of(function), *(("", variant) for variant in variants)]:
            if isinstance(called := getattr(value, "__wrapped__", value), FunctionType):
                if called not in functions:
                    functions.append(called)
            elif isinstance(value, np.ndarray):
                facts.add(f"{name} {_hash(value.tobytes())}")
            elif isinstance(value, int | float | np.generic):
                facts.add(f"{name} {value!r}")
    return facts


def _globals_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """With those that it may look up in a module of ours. A library's functions go by the compiler's version."""
    if function.__module__.partition(".")[0] in ("numba", "numpy", "llvmlite"):
        return
    names = {name for code in with_nested(function.__code__) for name in code.co_names}
    for name in names & function.__globals__.keys():
        value = function.__globals__[name]
        yield name, value
        if isinstance(value, ModuleType) and value.__name__.startswith("brlbench"):
            yield from ((member, vars(value)[member]) for member in names & vars(value).keys())


@cache
def _source_hash(file: str) -> str:
    return _hash(Path(file).read_bytes())


def _hash(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
