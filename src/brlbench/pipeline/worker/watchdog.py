"""A small process beside each rank, which can still speak when the rank has crashed or hangs in compiled code."""

import ctypes
import faulthandler
import mmap
import os
import select
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf

import psutil

from brlbench.pipeline.mpi import START_CURES, START_SECONDS
from brlbench.pipeline.notes import Kind, Notes

DRIVER = "BRLBENCH_DRIVER"  # the environment variable that holds `driver_identity`
GRACE_SECONDS = 3  # for a rank to save its work, once it is told to stop
_POLL_SECONDS = 0.2
_STACK_LINES = 7  # of a crash, innermost first
_PATIENCE_SECONDS = 10  # with one step, besides what a whole episode was expected to take


class Activity(ctypes.Structure):
    """What a rank is doing, in memory that it shares with its watchdog."""

    _fields_ = [
        ("episode", ctypes.c_int64),  # with `step`, the episode loop's whereabouts; −1 outside the loop
        ("step", ctypes.c_int64),
        ("expected_seconds", ctypes.c_double),  # of an episode
        ("joining_since", ctypes.c_double),  # on the monotonic clock; 0 outside MPI's start-up
        ("compiling", ctypes.c_int64),  # how many times Numba's lock is held or awaited
        ("accounted_for", ctypes.c_bool),  # the rank has finished, or has said why not
        ("label", ctypes.c_char * 4000),
    ]

    @contextmanager
    def starting_mpi(self) -> Iterator[None]:
        """MPI waits for ever for a rank that never joins, and no signal handler runs meanwhile."""
        self.label, self.joining_since = b"MPI's start-up", time.monotonic()
        yield
        self.label, self.joining_since = b"", 0

    def describe(self) -> str:
        label = self.label.decode(errors="replace") or "the job"
        return f"{label}, in episode {self.episode}, step {self.step}," if self.episode >= 0 else label

    def describe_stop(self) -> str:
        return f"{self.describe()} was stopped by a signal from outside"


def driver_identity() -> str:
    return f"{_place()} {os.getpid()}"


def watch(work: Callable[[Activity], None], job: str, notes: Notes) -> None:
    """Run `work` in a child process, and note what it cannot: a crash, a stalled start, or an overdue episode."""
    activity = Activity.from_buffer(mmap.mmap(-1, ctypes.sizeof(Activity)))
    activity.episode = -1
    (from_watchdog, to_rank), (from_rank, to_watchdog) = os.pipe(), os.pipe()  # never written: they close at a death
    with tempfile.TemporaryFile("w+", errors="replace") as stack:
        if not (rank := os.fork()):
            os.close(to_rank)
            threading.Thread(target=lambda: os.read(from_watchdog, 1) or os._exit(1), daemon=True).start()
            faulthandler.enable(stack, all_threads=False)
            work(activity)
            faulthandler.disable()
            return
        os.close(to_watchdog)
        status = _Watchdog(rank, activity, job, notes).wait(from_rank)
        stack.seek(0)
        print(*stack.readlines()[:_STACK_LINES], sep="", end="")
    sys.exit(bool(status) or not activity.accounted_for)


class _Watchdog:
    def __init__(self, rank: int, activity: Activity, job: str, notes: Notes) -> None:
        self._rank, self._activity = rank, activity
        self._tell = lambda kind, text: notes.tell(kind, job, text)
        self._kill_at = inf
        self._doing, self._since, self._told_after = "", 0.0, 0.0

    def wait(self, pipe: int) -> int:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self._stop())
        driver_lives = _watch_driver()
        while not (ended := os.waitpid(self._rank, os.WNOHANG))[0]:
            if select.select([pipe], [], [], _POLL_SECONDS)[0]:
                time.sleep(0.005)  # it is ending
            if not driver_lives():  # a job orphaned by `kill -9` must not compete with the next run
                self._stop()
            self._end_a_stalled_start()
            if time.monotonic() > self._kill_at:
                os.kill(self._rank, signal.SIGKILL)
            self._tell_if_overdue()
        status = os.waitstatus_to_exitcode(ended[1])
        if not self._activity.accounted_for and self._kill_at == inf:
            self._note_crash(_how_it_ended(status))
        return status

    def _stop(self) -> None:
        if self._kill_at == inf:
            self._kill_at = time.monotonic() + GRACE_SECONDS
            self._tell(Kind.STOP, self._activity.describe_stop())
            with suppress(ProcessLookupError):
                os.kill(self._rank, signal.SIGTERM)

    def _end_a_stalled_start(self) -> None:
        limit = float(os.environ.get(START_SECONDS, inf))
        if 0 < self._activity.joining_since < time.monotonic() - limit and self._kill_at == inf:
            self._kill_at = 0  # it has nothing to save
            self._note_crash(f"did not finish in {limit:g} s (the resource `mpi_start_seconds`)")

    def _tell_if_overdue(self) -> None:
        doing, now = self._activity.describe(), time.monotonic()
        if doing != self._doing or self._activity.episode < 0 or self._activity.compiling:
            self._doing, self._since = doing, now
        patience = _PATIENCE_SECONDS + self._activity.expected_seconds
        if (stalled := now - self._since) > max(patience, 3 * self._told_after):
            self._told_after = stalled
            self._tell(
                Kind.WARNING,
                f"{doing} is overdue: that step has taken {stalled:.0f} s. If it hangs, Ctrl-C keeps finished work",
            )

    def _note_crash(self, how: str) -> None:
        cures = f". {START_CURES}" if self._activity.joining_since else ""
        self._tell(Kind.CRASH, f"{self._activity.describe()} {how}{cures}")


def _how_it_ended(status: int) -> str:
    if status >= 0:
        return f"ended its process, with status {status}"
    name = {number.value: number.name for number in signal.Signals}.get(-status, f"signal {-status}")
    if -status == signal.SIGKILL:
        return f"was killed by {name}, as happens when memory runs out"
    return f"crashed with {name} ({signal.strsignal(-status)})"


def _place() -> str:
    return f"{os.uname().nodename} {os.environ.get('SLURM_JOB_ID')}"


def _watch_driver() -> Callable[[], bool]:
    """Only a driver on this host can be watched. Under Slurm, the next run cancels what was left."""
    place, _, pid = os.environ.get(DRIVER, "").rpartition(" ")
    if place != _place():
        return lambda: True

    def lives() -> bool:
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return lives
