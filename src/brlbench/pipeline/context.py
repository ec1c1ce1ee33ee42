"""What each worker knows: the frozen plan, the work folder, how to build an agent, and whom to tell how it fares."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Any

from brlbench.arrays import Array
from brlbench.errors import Error
from brlbench.pipeline.notes import Kind, Note
from brlbench.pipeline.schedule import PLAN
from brlbench.storage.archive import Archive
from brlbench.storage.records import this_machine
from brlbench.storage.workspace import Workspace
from brlbench.study.cells import Work
from brlbench.study.loading import Loader
from brlbench.study.reads import Inputs, changed

_REPORT_SECONDS = 1


class Monitor:
    """Keeps count of a job's progress, and gives `listener` a note of it now and then."""

    whereabouts: Array | None = None  # where the episode loop keeps the episode and step under way

    def __init__(self, listener: Callable[[Note], None] = lambda _: None, job: str = "") -> None:
        self._listener, self.job = listener, job
        self.left: dict[str, float] = {}  # by item key: units to go
        self.pace: dict[str, float] = {}  # by item key: measured seconds a unit
        self._told = -inf

    @contextmanager
    def watching(self, label: str, seconds: float = inf) -> Iterator[None]:
        """Around code that may crash or hang. A sound episode of it takes about `seconds` at most."""
        yield

    def expect(self, key: str, units: int) -> None:
        """So many units of an item are about to be computed."""
        self.left[key] = self.left.get(key, 0) + units

    def count(self, key: str, units: float, seconds: float | None = None) -> None:
        """So many more are done, in so much time on one rank."""
        self.left[key] = max(0, self.left.get(key, 0) - units)
        if seconds is not None:
            self.pace[key] = seconds / units
        if time.monotonic() - self._told > _REPORT_SECONDS:
            self.report()

    def report(self) -> None:
        self._listener(Note(Kind.PROGRESS, self.job, left=self.left, pace=self.pace))
        self._told = time.monotonic()


class Context:
    """The first argument of every task."""

    def __init__(self, work_folder: Path, loader: Loader, unit_seconds: Mapping[str, float]) -> None:
        self.plan = plan = Archive(work_folder / PLAN).plan.with_problems(loader)
        self.workspace, self.loader = Workspace(work_folder), loader
        self.unit_seconds = unit_seconds  # by item key
        self.cells, self.work = {cell.id: cell for cell in plan.played}, {work.id: work for work in plan.all_work}
        self.monitor, self.machine = Monitor(), this_machine("none")
        self._noted = defaultdict[str, Inputs](set)  # by key
        self._kept: dict[Callable[..., Any], tuple[tuple[Any, ...], Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process reads the frozen plan for itself."""
        return Context, (self.workspace.folder.absolute(), self.loader, self.unit_seconds)

    def note_inputs(self, cell: Work) -> None:
        """Enter in the ledger what the cell's code has read so far. Call this before its work is saved."""
        for code, keys in self.loader.code_behind(cell):
            inputs = code.reads.inputs(self.loader.folder)
            for key in (key for key in keys if inputs - self._noted[key]):
                self.workspace.add_inputs(key, inputs - self._noted[key])
                self._noted[key] |= inputs
                settled = {code.reads.name(path, self.loader.folder) for path in code.reads.settled()}
                by_all = {(name, was) for name, was in self.workspace.inputs(key) or () if name in settled}
                if names := changed(by_all, self.loader.folder, Path.cwd()):  # since another job read it
                    raise Error(f"{min(names)} changed during the run; run the same command again")

    def kept(self, make: Callable[..., Any], *arguments: Any) -> Any:
        """`make(self, *arguments)`, remembered until other arguments come: tasks in a row need the same things."""
        if make not in self._kept or self._kept[make][0] != arguments:
            self._kept[make] = arguments, make(self, *arguments)
        return self._kept[make][1]
