"""Worker processes on this machine, with the threads of a job's rank.

Users' code may crash or hang in them, and may be classes that only a notebook or a script defines.
"""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any

import cloudpickle
from loky import BrokenProcessPool, ProcessPoolExecutor

from brlbench.errors import Error
from brlbench.pipeline.context import Context
from brlbench.pipeline.threads import thread_limits
from brlbench.pipeline.workers import Arguments, Workers

_TICK_SECONDS = 0.5
_own_context: list[Context] = []  # in a worker


class Processes(Workers):
    """`close` ends them."""

    def __init__(self, context: Context, size: int) -> None:
        super().__init__(context)
        self.size, pickled = size, cloudpickle.dumps(context)
        env = thread_limits(1) | {"PYTHONSAFEPATH": "1"}  # a random.py in this folder must not stop their start
        self._executor = ProcessPoolExecutor(size, initializer=_join, initargs=(pickled,), env=env)

    def as_finished(self, task: Callable[..., Any], arguments: Arguments) -> Iterator[tuple[int, Any] | None]:
        numbered, running = enumerate(arguments), dict[Future[Any], int]()
        try:
            while True:
                for number, values in islice(numbered, self.size - len(running)):
                    running[self._executor.submit(_work, task, values)] = number
                if not running:
                    return
                yield None
                for future in wait(running, _TICK_SECONDS, FIRST_COMPLETED).done:
                    result, warned = future.result()
                    for message in warned:
                        warnings.warn(message, stacklevel=1)
                    yield running.pop(future), result
        except BrokenProcessPool as error:
            raise Error("a process died, as when an agent crashes or memory runs out; try cores=1") from error

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)


def _join(context: bytes) -> None:
    _own_context.append(cloudpickle.loads(context))


def _work(task: Callable[..., Any], values: tuple[Any, ...]) -> tuple[Any, list[str]]:
    with warnings.catch_warnings(record=True) as caught:
        return task(_own_context[0], *values), [str(warning.message) for warning in caught]
