"""One rank's part in a job."""

import logging
import os
import signal
import time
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
from brlbench.pipeline.context import Context, Witness
from brlbench.pipeline.crew import Crew
from brlbench.pipeline.imports import for_good
from brlbench.pipeline.mpi import Ranks
from brlbench.pipeline.notes import Kind, Note, Notes
from brlbench.pipeline.publish import is_published, publish
from brlbench.pipeline.rehearsal import rehearse
from brlbench.pipeline.schedule import PLAN, Schedule
from brlbench.pipeline.worker.minder import Activity
from brlbench.pipeline.worker.world import World
from brlbench.storage.archive import NAME, Archive, write_archive
from brlbench.storage.records import this_machine
from brlbench.storage.workspace import Workspace

_PROGRESS_SECONDS = 2


def run_rank(run_folder: Path, job: str, size: int, activity: Activity) -> None:
    reporter, ranks = _Reporter(job, Notes(run_folder), activity), Ranks(size)
    warnings.showwarning = lambda message, *_: reporter.note(Kind.WARNING, str(message))
    logging.getLogger("brlbench").addFilter(reporter.pass_on)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        with activity.starting_mpi():
            ranks.join()
        work_folder = run_folder.parents[1]
        os.chdir(work_folder)
        schedule, plan = Schedule.read(work_folder), Archive(work_folder / PLAN).plan
        with suppress(OSError):  # a cluster's node may lack it
            os.chdir(schedule.cwd)
        context = Context(plan, Workspace(work_folder), Path(schedule.study_folder), schedule.unit_seconds)
        context.witness, context.machine = reporter, this_machine(ranks.library)
        world = World(context, ranks)
        if ranks.rank:
            world.serve()
        else:
            work = schedule.jobs[job].work if job in schedule.jobs else []
            _compute(world, work)
            reporter.finish([key for key, _, _ in work])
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


def _compute(crew: Crew, work: list[tuple[str, int, int]]) -> None:
    items = stages.items_of(crew.context.plan)
    rehearse(crew, {key for key, _, _ in work})
    stages.compute(crew, [(items[key], range(start, stop)) for key, start, stop in work])


def _conclude(crew: Crew, job: str, schedule: Schedule, archive: Path) -> None:
    plan, workspace = crew.context.plan, crew.context.workspace
    if job == "aggregate" or schedule.is_short:
        stages.compute_whole(crew)  # makes up for any file that was damaged or removed since its job ended
        write_archive(archive, plan, workspace)
    if job == schedule.last_job and (archive.exists() or not is_published(plan, workspace)):
        with for_good():
            import_module("brlbench.report.page")
        publish(archive, workspace)
        archive.unlink()


def _interrupt(*_: object) -> None:
    """Once only: the terminal, the launcher and the minder each pass the signal on, and saving must not be cut."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


class _Reporter(Witness, event.Listener):
    """Tells the minder what is under way, and the driver how far the job is."""

    def __init__(self, job: str, notes: Notes, activity: Activity) -> None:
        self._job, self._notes, self._activity = job, notes, activity
        self.whereabouts = np.frombuffer(memoryview(activity).cast("B"), np.int64, 2)
        self._left: dict[str, int] = {}
        self._pace: dict[str, float] = {}
        self._told = -inf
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

    def expect(self, key: str, units: int) -> None:
        self._left[key] = self._left.get(key, 0) + units

    def count(self, key: str, units: int, seconds: float | None = None) -> None:
        self._left[key] = max(0, self._left.get(key, 0) - units)
        if seconds is not None:
            self._pace[key] = seconds / units
        if time.monotonic() - self._told > _PROGRESS_SECONDS:
            self._tell_progress()

    def finish(self, keys: list[str]) -> None:
        self._left = dict.fromkeys(keys, 0)
        self._tell_progress()

    def explain(self, error: BaseException) -> None:
        self._activity.accounted_for = True
        if isinstance(error, KeyboardInterrupt):
            self.note(Kind.STOP, self._activity.describe_stop())
            return
        is_plain = isinstance(error, Error | OSError)
        self.note(Kind.ERROR, str(error) if is_plain else f"{self._activity.describe()}: {describe_exception(error)}")
        if error.__cause__ or not is_plain:
            traceback.print_exception(error)  # for the log

    def note(self, kind: Kind, text: str) -> None:
        self._notes.write(Note(kind, self._job, text))
        with suppress(OSError):  # a full disk
            print(f"{kind}: {text}", flush=True)

    def pass_on(self, record: logging.LogRecord) -> bool:
        """To the driver's terminal, in place of the job's log alone."""
        self.note(Kind.WARNING, record.getMessage())
        return False

    def _tell_progress(self) -> None:
        self._notes.write(Note(Kind.PROGRESS, self._job, left=self._left, pace=self._pace))
        self._told = time.monotonic()
