"""One rank's part in a job."""

import logging
import os
import signal
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from math import inf
from pathlib import Path

import numpy as np
from numba.core import event

from brlbench.errors import Error, describe_exception
from brlbench.kernels.jit import COMPILING_EVENTS
from brlbench.pipeline import stages
from brlbench.pipeline.context import Context, Monitor
from brlbench.pipeline.imports import for_good
from brlbench.pipeline.mpi import Ranks
from brlbench.pipeline.notes import Kind, Notes
from brlbench.pipeline.publish import is_published, publish
from brlbench.pipeline.schedule import Schedule
from brlbench.pipeline.warm_up import warm_up
from brlbench.pipeline.worker.watchdog import Activity
from brlbench.pipeline.worker.world import World
from brlbench.pipeline.workers import Workers
from brlbench.storage.archive import NAME, write_archive
from brlbench.storage.records import this_machine
from brlbench.study.loading import Loader


def run_rank(run_folder: Path, job: str, size: int, activity: Activity) -> None:
    reporter, ranks = _Reporter(job, notes := Notes(run_folder), activity), Ranks(size)
    warnings.showwarning = lambda message, *_: notes.tell(Kind.WARNING, job, str(message))
    logging.getLogger("brlbench").addFilter(reporter.pass_on)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        with activity.starting_mpi():
            ranks.join()
        work_folder = run_folder.parents[1]
        os.chdir(work_folder)
        schedule = Schedule.read(work_folder)
        with suppress(OSError):  # a cluster's node may lack it
            os.chdir(schedule.cwd)
        context = Context(work_folder, Loader(Path(schedule.study_folder)), schedule.unit_seconds)
        context.monitor, context.machine = reporter, this_machine(ranks.library)
        world = World(context, ranks)
        if ranks.rank:
            world.serve()
        else:
            work = schedule.jobs[job].work if job in schedule.jobs else []
            items, keys = stages.items_of(context.plan), {key for key, _, _ in work}
            warm_up(world, keys)
            stages.compute(world, [(items[key], range(start, stop)) for key, start, stop in work])
            reporter.finish(keys)
            _conclude(world, job, schedule, run_folder / NAME)
            (run_folder / job).parent.mkdir(exist_ok=True)
            (run_folder / job).touch()  # not left to Snakemake, whose job can end well without having run the rule
            world.dismiss()
        activity.accounted_for = True
    except BaseException as error:
        try:
            reporter.explain(error)
        finally:
            ranks.abort()


def _conclude(workers: Workers, job: str, schedule: Schedule, archive: Path) -> None:
    plan, workspace = workers.context.plan, workers.context.workspace
    if job == "aggregate" or schedule.is_short:
        stages.compute_whole(workers)  # makes up for any file that was damaged or removed since its job ended
        write_archive(archive, plan, workspace)
    if job == schedule.last_job and (archive.exists() or not is_published(plan, workspace)):
        with for_good():
            import_module("brlbench.report.page")
        publish(archive, workspace)


def _interrupt(*_: object) -> None:
    """Once only: the terminal, the launcher and the watchdog each pass the signal on, and saving must not be cut."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


class _Reporter(Monitor, event.Listener):
    """Tells the watchdog what is under way, and the driver how far the job is."""

    def __init__(self, job: str, notes: Notes, activity: Activity) -> None:
        super().__init__(notes.write, job)
        self._notes, self._activity = notes, activity
        self.whereabouts = np.frombuffer(memoryview(activity).cast("B"), np.int64, 2)
        for kind in COMPILING_EVENTS:
            event.register(kind, self)

    def on_start(self, _: event.Event) -> None:
        self._activity.compiling += 1

    def on_end(self, _: event.Event) -> None:
        self._activity.compiling -= 1

    @contextmanager
    def watching(self, label: str, seconds: float = inf) -> Iterator[None]:
        activity, outer = self._activity, self._activity.label
        activity.label, activity.expected_seconds = label.encode(errors="replace")[:3999], seconds
        yield
        activity.label, activity.episode = outer, -1

    def finish(self, keys: set[str]) -> None:
        self.left = dict.fromkeys(keys, 0)
        self.report()

    def explain(self, error: BaseException) -> None:
        self._activity.accounted_for = True
        if isinstance(error, KeyboardInterrupt):
            self._notes.tell(Kind.STOP, self.job, self._activity.describe_stop())
            return
        is_plain = isinstance(error, Error | OSError)
        cause = str(error) if is_plain else f"{self._activity.describe()}: {describe_exception(error)}"
        self._notes.tell(Kind.ERROR, self.job, cause)
        if error.__cause__ or not is_plain:
            traceback.print_exception(error)  # for the log

    def pass_on(self, record: logging.LogRecord) -> bool:
        """To the driver's terminal, in place of the job's log alone."""
        self._notes.tell(Kind.WARNING, self.job, record.getMessage())
        return False
