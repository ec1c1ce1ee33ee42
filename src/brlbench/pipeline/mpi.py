"""The MPI library that mpi4py finds, and joining its world. Loading it starts nothing."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from brlbench.errors import Error

START_SECONDS = "BRLBENCH_MPI_START_SECONDS"  # the environment variable that holds a rule's `mpi_start_seconds`
START_CURES = (
    "`brlbench doctor`, with your `--profile`, checks the launcher. To do without MPI, with the same numbers, "
    "set `tasks: 1` under `default-resources` in the profile, or use `--cores 1` on one machine"
)
_LINGER_SECONDS = 1  # before an abort: for rank 0 to save, and for the launcher to forward what was printed
_M_PERTURB = -6  # of mallopt(3), which then fills new memory with the complement of a byte


def start_seconds(ranks: int, attempt: int) -> int:
    """How long a rank that has loaded waits for the others.

    Less than a Slurm job's shortest time limit, which would hide the cause. A start that was only slow, as on a busy
    file system, gets twice as long on each retry.
    """
    return (120 + ranks // 10) << (attempt - 1)


def load_mpi() -> Any:
    import mpi4py

    mpi4py.rc(initialize=False, finalize=True)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise Error(f"no MPI library was found: load your site's, or install the `mpich` extra ({error})") from None
    return MPI


def library_name() -> str:
    """Such as "MPICH Version: 5.0.2" or "Open MPI v4.1.4"."""
    first_line = load_mpi().Get_library_version().replace("\0", "").splitlines()[0]
    return " ".join(first_line.partition(", package")[0].split())


def _start_in_clean_memory(mpi: Any) -> None:
    """MPICH 5.0 sends the memory that follows its address with it, and Slurm's PMI-2 hangs unless that packs small.

    A new thread has a heap of its own, with none of our data in it. MPICH lets another thread go on and finalise.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
    mallopt(_M_PERTURB, 0xFF)
    thread = ThreadPoolExecutor(1)
    thread.submit(mpi.Init_thread, mpi.THREAD_SERIALIZED).result()
    thread.shutdown()
    mallopt(_M_PERTURB, 0)


class Ranks:
    """This process's place in MPI's world, which a job of one rank never starts."""

    def __init__(self, size: int) -> None:
        self.size, self.rank, self.library = size, 0, "none"
        self.comm: Any = None

    def join(self) -> None:
        if self.size == 1:
            return
        mpi = load_mpi()
        if library_name().startswith("MPICH"):
            _start_in_clean_memory(mpi)
        else:
            mpi.Init_thread(mpi.THREAD_FUNNELED)
        if mpi.COMM_WORLD.size != self.size:
            raise Error(
                f"the launcher was to start one MPI world of {self.size} ranks, but this one has "
                f"{mpi.COMM_WORLD.size}: it is not the launcher for {library_name()}. Under Slurm, "
                "`brlbench doctor --profile slurm` finds the `mpi` setting that works"
            )
        self.comm, self.rank, self.library = mpi.COMM_WORLD, mpi.COMM_WORLD.rank, library_name()
        if hosts := self.comm.gather(os.environ.get("SLURMD_NODENAME") or mpi.Get_processor_name()):
            print(f"{self.size} ranks on {', '.join(sorted(set(hosts)))}; {self.library}", flush=True)

    def abort(self) -> None:
        """End every rank: the others would wait for this one for ever."""
        if self.comm:
            time.sleep(_LINGER_SECONDS)
            self.comm.Abort(1)
        os._exit(1)
