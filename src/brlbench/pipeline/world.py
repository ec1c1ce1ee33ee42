"""The ranks of a job. Rank 0 hands out tasks as ranks fall idle, computes some itself, and alone writes files."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from brlbench.errors import Error

_POLL_SECONDS = 0.002  # blocking MPI calls would spin, and take a core from the work
_FORWARDING_SECONDS = 1  # at an abort, mpiexec drops the output that it has not yet forwarded to the log
Task = tuple[Callable[..., Any], tuple[Any, ...]]


def local_launcher() -> str | None:
    """mpiexec, if there is one and mpi4py finds a library. An inactive venv's is not on PATH."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    try:
        _mpi()
    except Error:
        return None
    return shutil.which("mpiexec", path=path)


def _mpi() -> Any:
    import mpi4py

    mpi4py.rc(initialize=False, finalize=True)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise Error(f"no MPI library was found: load your site's, or install the `mpich` extra ({error})") from None
    return MPI


class World:
    """`context` is each rank's own, and is the first argument of every task."""

    def __init__(self, ranks: int) -> None:
        self.size, self.rank, self.library = ranks, 0, "none"
        self.context: Any = None
        self._comm: Any = None
        if ranks == 1:
            return
        mpi = _mpi()
        mpi.Init_thread(mpi.THREAD_FUNNELED)
        if mpi.COMM_WORLD.size != ranks:
            raise Error(
                f"the launcher was to start one MPI world of {ranks} ranks, but this one has {mpi.COMM_WORLD.size}. "
                "Use the launcher of the MPI library that mpi4py loads: under Slurm, set the `mpi` resource to "
                "`srun --mpi=pmi2` or `srun --mpi=pmix` (`srun --mpi=list` shows the choices)"
            )
        self._comm, self.rank = mpi.COMM_WORLD, mpi.COMM_WORLD.rank
        self.library = " ".join(mpi.Get_library_version().splitlines()[0].replace("\0", "").split())
        hosts = self._comm.gather(os.environ.get("SLURMD_NODENAME") or mpi.Get_processor_name())
        if hosts:
            print(f"{ranks} ranks on {', '.join(sorted(set(hosts)))}; {self.library}", flush=True)

    def serve(self) -> None:
        """On the other ranks: work until dismissed."""
        while True:
            while not self._comm.iprobe(source=0):
                time.sleep(_POLL_SECONDS)
            if (task := self._comm.recv(source=0)) is None:
                return
            self._comm.send(self._run(task), dest=0)

    def dismiss(self) -> None:
        for rank in range(1, self.size):
            self._comm.send(None, dest=rank)

    def abort(self) -> None:
        """End every rank: the others would wait for this one for ever."""
        if self._comm:
            time.sleep(_FORWARDING_SECONDS)
            self._comm.Abort(1)
        os._exit(1)

    def map(self, function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """On rank 0: the results in order. Arguments are taken only when a rank is free for them."""
        tasks = ((function, values) for values in arguments)
        if self.size == 1:
            yield from map(self._run, tasks)
            return
        numbered, wanted = enumerate(tasks), 0
        running: dict[int, int] = {}  # a busy rank's task number
        finished: dict[int, Any] = {}
        own: Future[Any] = Future()
        thread = ThreadPoolExecutor(1)  # kernels release the GIL, so this thread stays free to answer
        while True:
            idle = [rank for rank in range(self.size) if rank not in running]
            for rank, (number, task) in zip(idle, numbered, strict=False):
                running[rank] = number
                if rank:
                    self._comm.send(task, dest=rank)
                else:
                    own = thread.submit(self._run, task)
            while wanted in finished:
                yield finished.pop(wanted)
                wanted += 1
            if not running:
                return thread.shutdown()
            while not (done := [rank for rank in running if (self._comm.iprobe(source=rank) if rank else own.done())]):
                time.sleep(_POLL_SECONDS)
            for rank in done:
                finished[running.pop(rank)] = self._comm.recv(source=rank) if rank else own.result()

    def _run(self, task: Task) -> Any:
        function, arguments = task
        return function(self.context, *arguments)
