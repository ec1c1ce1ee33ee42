"""The time that an agent is charged, in seconds. Compiling is never part of it."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.extending import intrinsic

from brlbench.arrays import Array
from brlbench.kernels.jit import COMPILING_EVENTS


class _Compiling(event.Listener):
    """Adds up what the clocks show while Numba compiles or loads. Its events nest."""

    seconds, depth = np.zeros(3), 0

    def on_start(self, _: Any) -> None:
        self.seconds = self.seconds - (0 if self.depth else _clocks())
        self.depth += 1

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        self.seconds = self.seconds + (0 if self.depth else _clocks())


_compiling = _Compiling()
for _kind in COMPILING_EVENTS:
    event.register(_kind, _compiling)
_tables_used: list[float] = []


def stopwatch(*, waiting: bool = True) -> Callable[[], float]:
    """Gives the core time since now, with that of threads and child processes.

    With `waiting`, it gives the time that passed if that is longer, as for a GPU or a server, less any spent queueing
    for a core.
    """
    started = _clocks() - _compiling.seconds
    return lambda: float((_clocks() - _compiling.seconds - started)[: 2 + waiting].max())


def charged_table(kept: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Keeps the last few tables that a function built, yet `table_seconds` counts one at each use."""

    def decorate(build: Callable[..., Any]) -> Callable[..., Any]:
        @lru_cache(kept)
        def timed(*arguments: Any) -> tuple[Any, float]:
            elapsed = stopwatch(waiting=False)
            return build(*arguments), elapsed()

        @wraps(build)
        def use(*arguments: Any) -> Any:
            table, seconds = timed(*arguments)
            _tables_used.append(seconds)
            return table

        return use

    return decorate


def table_seconds() -> float:
    """What it took to build the tables that were used since the last call."""
    seconds, _tables_used[:] = sum(_tables_used), []
    return seconds


def _clocks() -> Array:
    """The core time of this thread, that of all who work with it, and the time in which it could run."""
    dealing, children = _dealing_seconds(), sum(os.times()[2:4])
    passed = time.perf_counter() - _queueing_seconds()
    return np.array([time.thread_time(), time.process_time() + children - dealing, passed - dealing])


def _queueing_seconds() -> float:
    """How long threads have been ready to run without a core. Only Linux tells."""
    with suppress(OSError):  # also if a thread has just ended
        for thread in os.listdir("/proc/self/task"):  # noqa: PTH208 (this is called often)
            _queued[thread] = int(Path(f"/proc/self/task/{thread}/schedstat").read_bytes().split()[1])
    return sum(_queued.values()) / 1e9


_queued: dict[str, int] = {}  # also of threads that have ended, or the sum would fall


def _dealing_seconds() -> float:
    """On a job's first rank, the main thread deals out tasks and saves results while another computes."""
    main, clock_of = threading.main_thread(), getattr(time, "pthread_getcpuclockid", None)  # macOS has none
    return time.clock_gettime(clock_of(main.ident)) if clock_of and main is not threading.current_thread() else 0.0


@intrinsic
def kernel_clock(_: Any) -> Any:
    """A call from Python into a kernel can take longer than the steps that it is to time."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        int32, timespec = ir.IntType(32), cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(64), 2))
        read = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(int32, [int32, timespec.type]), "clock_gettime"
        )
        builder.call(read, [int32(time.CLOCK_THREAD_CPUTIME_ID), timespec])
        parts = cgutils.unpack_tuple(builder, builder.load(timespec))
        seconds, nanoseconds = (builder.sitofp(part, ir.DoubleType()) for part in parts)
        return builder.fadd(seconds, builder.fmul(nanoseconds, ir.DoubleType()(1e-9)))

    return types.float64(), generate
