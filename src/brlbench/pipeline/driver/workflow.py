"""What the Snakefile asks of the driver: which jobs are left, a start, and why it failed.

Snakemake sees only marker files, in a folder that is new for each run, and only the jobs that have work left.
"""

import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from importlib.metadata import files
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import brlbench
from brlbench.errors import Error
from brlbench.pipeline.driver import launchers
from brlbench.pipeline.driver.failure import cause_of_failure
from brlbench.pipeline.driver.outlook import outlook
from brlbench.pipeline.driver.progress import Bar, Progress
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.notes import Kind, Notes
from brlbench.pipeline.packing import is_short, pack, pack_as_one
from brlbench.pipeline.publish import is_published
from brlbench.pipeline.schedule import RUNS, SCHEDULE, Job, Schedule
from brlbench.pipeline.worker.watchdog import DRIVER, GRACE_SECONDS, driver_identity
from brlbench.storage import hdf5

_JOB_SECONDS = 600.0
_SERIAL_JOB_SECONDS = 60.0  # on one machine without MPI, cores are filled by running several jobs
_CLUSTER_RANKS = 4
_POLL_SECONDS = {False: 2, True: 5}  # by whether it is a cluster
_WORKER = "brlbench.pipeline.worker"
_PACKAGE = "package"  # in a run's folder


class Options(NamedTuple):
    """What Snakemake's command line, profile and config say."""

    shard_seconds: Any
    cores: int | None
    on_cluster: bool
    in_conda: bool  # jobs run in envs/brlbench.yaml, which has MPICH

    def launcher(self) -> str:
        if self.in_conda:
            return launchers.srun("pmi2") if self.on_cluster else "mpiexec"
        return launchers.slurm_launcher() if self.on_cluster else launchers.local_launcher()

    def ranks(self) -> int:
        """Of a job, unless the user says otherwise."""
        return 1 if not self.launcher() else _CLUSTER_RANKS if self.on_cluster else self.cores or 1

    def costs_matter(self) -> bool:
        """They decide time limits on a cluster and, without MPI, how a machine's cores are filled."""
        return self.on_cluster or (self.cores != 1 and not self.launcher())

    def job_seconds(self) -> float:
        if self.shard_seconds is None:
            return _JOB_SECONDS if self.on_cluster or self.launcher() else _SERIAL_JOB_SECONDS
        if not (isinstance(self.shard_seconds, int | float) and 0 < self.shard_seconds < inf):
            raise Error(f"shard_seconds must be a positive number, not {self.shard_seconds!r}")
        return self.shard_seconds


# How `brlbench run` gives the Snakefile its driver: Snakemake's command line takes only text as config.
handed_over: ContextVar["Driver"] = ContextVar("handed_over")


class Driver:
    def __init__(self, run: Run, *, merges: bool = False) -> None:
        """One that `merges` gives a short study a single job. That is not for users who may have named rules."""
        self._merges = merges
        self.run, self.run_folder = run, f"{RUNS}/{uuid.uuid4().hex[:8]}"
        self.started: Schedule | None = None
        self.interrupted_by: int | None = None
        self._folder, self._said = run.workspace.folder / self.run_folder, set[str]()
        self._stop, self._watcher = threading.Event(), threading.Thread()

    def schedule(self, options: Options, missing: Mapping[str, list[range]] | None = None) -> Schedule:
        """Changes nothing."""
        run, prices, missing = self.run, self.run.prices(), missing or self.run.missing()
        short = self._merges and not options.on_cluster and is_short(run.items, prices)
        jobs = pack_as_one(run.items, prices) if short else pack(run.items, prices, options.job_seconds())
        jobs = {name: job for name, job in jobs.items() if any(_units_left(job, missing).values())}
        for job in jobs.values():
            job.needs = [name for name in job.needs if name in jobs]
        return Schedule(
            run=self.run_folder,
            jobs=jobs,
            published=not jobs and is_published(run.plan, run.workspace),
            unit_seconds=run.unit_seconds(),
            study_folder=str(run.loader.folder),
            cwd=str(run.cwd),
            python="python" if options.in_conda else sys.executable,
            launcher=options.launcher(),
            ranks=options.ranks(),
            environment=(launchers.slurm_environment() if options.on_cluster else {})
            | ({"PYTHONPATH": str(self._folder / _PACKAGE)} if options.in_conda else {}),
            is_short=short and bool(jobs),
        )

    def start(self, options: Options, executor_plugin: Any) -> Schedule:
        """Take the folder, freeze the schedule there for the jobs to read, and listen to them."""
        self.run.begin(self.say)
        missing = self.run.missing()
        if options.costs_matter():
            self.run.time_users_agents(missing)
        schedule = self.schedule(options, missing)
        self._folder.mkdir(parents=True)
        if options.in_conda:
            _link_this_package(self._folder / _PACKAGE)
        with hdf5.replacing(self.run.workspace.folder / SCHEDULE) as temporary:
            temporary.write_text(schedule.to_json())
        os.environ[DRIVER] = driver_identity()
        if options.on_cluster and executor_plugin.name == "slurm":
            from brlbench.pipeline.driver.slurm_plugin import take_over

            take_over(executor_plugin, self._folder)
        self.announce(missing, schedule)
        self.started = schedule
        wanted = {name: _units_left(job, missing) for name, job in schedule.jobs.items()}
        bar = self.display(Progress(wanted, self.run.prices()))
        self._watcher = threading.Thread(target=self._watch, args=[bar, _POLL_SECONDS[options.on_cluster]], daemon=True)
        self._watcher.start()
        return schedule

    def stop_watching(self) -> None:
        self._stop.set()
        if self._watcher.is_alive():
            self._watcher.join(60)  # the file system may hang

    def catch_signals(self) -> None:
        """End jobs at once on SIGTERM too. Snakemake would wait for them, and only a terminal passes on Ctrl-C."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._interrupt)

    def has_results(self) -> bool:
        started = self.started
        return bool(started and (started.published or (self._folder / started.last_job).exists()))

    def failure(self) -> str | None:
        return cause_of_failure(self.run.workspace.folder, self.started) if self.started else None

    def say(self, text: str) -> None:
        print(text, file=sys.stderr)

    def warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(f"warning: {text}")

    def announce(self, missing: Mapping[str, list[range]], schedule: Schedule) -> None:
        if not schedule.jobs:
            text = "all episodes are done"
        elif any(price.guessed and missing[key] for key, price in self.run.prices().items()):
            text = "starting; `brlbench plan` would time your own agents, and tell how long they need"
        else:
            text = outlook(self.run, missing, schedule)
        self.say(f"{self.run.plan.name}: {text}")

    def display(self, progress: Progress) -> Bar | None:
        """Called once the folder is ours. Snakemake shows its own progress."""

    def _watch(self, bar: Bar | None, seconds: float) -> None:
        notes, is_last = Notes(self._folder), False
        while not is_last:
            is_last, latest = self._stop.wait(seconds), notes.read()
            with suppress(OSError):  # the terminal is gone
                for note in latest:
                    if note.kind == Kind.WARNING:
                        self.warn(note.text)
                if bar:
                    bar.show(latest)

    def _interrupt(self, number: int, _: object) -> None:
        if self.interrupted_by is None:
            self.interrupted_by = number
            _end_local_jobs()
        raise KeyboardInterrupt


def _link_this_package(folder: Path) -> None:
    """So that jobs in a conda environment take all libraries from there, and brlbench alone from here."""
    metadata = next(file for file in files("brlbench") or [] if file.name == "METADATA")
    folder.mkdir()
    for target in (Path(brlbench.__file__).parent, Path(metadata.locate()).parent):
        (folder / target.name).symlink_to(target)


def _units_left(job: Job, missing: Mapping[str, list[range]]) -> dict[str, int]:
    """By item key."""
    return {
        key: sum(len(range(max(start, gap.start), min(stop, gap.stop))) for gap in missing[key])
        for key, start, stop in job.work
    }


def _end_local_jobs() -> None:
    """Gives them time to save."""
    jobs, until = [], time.monotonic() + GRACE_SECONDS + 1
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if _WORKER in " ".join(process.cmdline()):
                process.terminate()
                jobs.append(process)
    for process in jobs:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < until:
                time.sleep(0.05)
