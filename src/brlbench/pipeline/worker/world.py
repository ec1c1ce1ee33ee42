"""The ranks of a job. Rank 0 hands out tasks as ranks fall idle, computes some itself, and alone writes results.

A rank waits for another only as long as that one lives: when any rank ends, the launcher ends them all.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from brlbench.pipeline.context import Context
from brlbench.pipeline.mpi import Ranks
from brlbench.pipeline.workers import Arguments, Workers

_POLL_SECONDS = 0.002  # blocking MPI calls would spin, and take a core from the work
_TICK_SECONDS = 0.5


class World(Workers):
    def __init__(self, context: Context, ranks: Ranks) -> None:
        super().__init__(context)
        self.size, self._comm = ranks.size, ranks.comm
        self._thread = ThreadPoolExecutor(1)  # for rank 0's own tasks, so that it stays free to answer and to save

    def serve(self) -> None:
        """On the other ranks: work until dismissed."""
        for task, values in iter(self._next_order, None):
            self._comm.send((self._comm.rank, task(self.context, *values)), dest=0)

    def dismiss(self) -> None:
        for rank in range(1, self.size):
            self._comm.send(None, dest=rank)

    def as_finished(self, task: Callable[..., Any], arguments: Arguments) -> Iterator[tuple[int, Any] | None]:
        numbered, idle = enumerate(arguments), list(reversed(range(self.size)))
        running: dict[int, int] = {}  # a busy rank's task number
        own: Future[Any] = Future()
        finished: tuple[int, Any] | None = None
        while running or idle:
            while idle and (call := next(numbered, None)):
                running[rank := idle.pop()] = call[0]
                if rank:
                    self._comm.send((task, call[1]), dest=rank)
                else:
                    own = self._thread.submit(task, self.context, *call[1])
            yield finished  # only now, so that no rank is idle while the caller saves
            idle, finished = [], None
            if running and (answer := self._next_answer(own)):
                idle, finished = [answer[0]], (running.pop(answer[0]), answer[1])
                own = own if answer[0] else Future()

    def _next_order(self) -> Any:
        while not self._comm.iprobe(source=0):
            time.sleep(_POLL_SECONDS)
        return self._comm.recv(source=0)

    def _next_answer(self, own: Future[Any]) -> tuple[int, Any] | None:
        """A rank and its result, or None after a tick."""
        until = time.monotonic() + _TICK_SECONDS
        while time.monotonic() < until:
            if own.done():
                return 0, own.result()
            if self._comm and self._comm.iprobe():
                return self._comm.recv()
            wait([own], _POLL_SECONDS if self._comm else _TICK_SECONDS)
        return None
