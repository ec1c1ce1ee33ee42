"""A plan and its output folder. Looking at a run changes nothing; only after `begin` is anything written.

What is left to do is found anew at each start, from the files that the folder really holds. So a crash, a damaged
file or an edited study needs no unlocking and no tidying.
"""

import fcntl
import os
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Self

from brlbench.contract.hooks import with_defaults
from brlbench.engine.journal import Journal
from brlbench.errors import Error
from brlbench.pipeline import stages
from brlbench.pipeline.context import Context
from brlbench.pipeline.driver.queue import cancel_leftover_jobs
from brlbench.pipeline.driver.timing import timed_prices
from brlbench.pipeline.items import Item
from brlbench.pipeline.publish import retract
from brlbench.pipeline.schedule import LOGS, PLAN, RUNS
from brlbench.pipeline.stages.episodes import EpisodesItem
from brlbench.pipeline.stale import Audit, resting_on
from brlbench.storage.archive import NAME, Archive, write_archive
from brlbench.storage.hdf5 import Damaged
from brlbench.storage.workspace import FOLDER, Workspace, gaps
from brlbench.study.cells import Cell
from brlbench.study.costs import Price, estimate_prices
from brlbench.study.document import Document
from brlbench.study.expand import expand_study
from brlbench.study.loading import Loader
from brlbench.study.sources import Sources
from brlbench.study.user_code import forget_loaded_code


class Run:
    def __init__(self, document: Document, sources: Sources, out: Path) -> None:
        forget_loaded_code()
        self.plan = plan = expand_study(document, sources)
        in_hand = [cell for cell in plan.cells if cell.agent in sources.agents]
        agents = {cell.id: with_defaults(sources.agents[cell.agent], *plan.told(cell)) for cell in in_hand}
        problems = {problem.digest: problem for problem in sources.problems.values()}
        self.loader = Loader(sources.folder, agents, problems, sources.held)
        self._estimates, self.items = estimate_prices(plan, self.loader), stages.items_of(plan)
        self.out, self.workspace = out, Workspace(out / FOLDER, tidies=False)
        self.cwd, self._audit = Path.cwd(), Audit(plan, self.loader)  # users' code runs in the caller's folder
        self._lock: int | None = None

    @classmethod
    def of(cls, study: Path, out: Path) -> Self:
        return cls(Document(study), Sources(study.absolute().parent), out)

    def context(self) -> Context:
        """Once it has begun."""
        return Context(self.workspace.folder, self.loader, self.unit_seconds())

    def prices(self) -> dict[str, Price]:
        return {key: item.price(self._estimates) for key, item in self.items.items()}

    def unit_seconds(self) -> dict[str, float]:
        return {key: price.seconds for key, price in self.prices().items()}

    def seconds_left(self, missing: Mapping[str, list[range]]) -> dict[str, float]:
        return {key: sum(map(len, missing[key])) * seconds for key, seconds in self.unit_seconds().items()}

    def calls_left(self, cell: Cell, missing: Mapping[str, list[range]]) -> int:
        """The decisions that an external agent has yet to make; with a `precision`, at most."""
        items = (item for item in self.items.values() if isinstance(item, EpisodesItem) and item.cell.key == cell.key)
        wanted = {episode for item in items for episodes in missing[item.key] for episode in episodes}
        stored = {n: Journal(path.read_bytes()) for n, path in self.workspace.journals(cell).items() if n in wanted}
        for archive, other, episodes in self._archived_journals():
            for episode in episodes & wanted if other.journal_key == cell.journal_key else []:
                with _or_computed_again():
                    stored[episode] = Journal(archive.journal(cell, episode))
        return len(wanted) * cell.protocol.horizon - sum(len(journal.steps()) for journal in stored.values())

    def time_users_agents(self, missing: Mapping[str, list[range]]) -> None:
        """Those with work left. It takes a second or so for each, and a minute at most."""
        cells = [
            cell
            for cell in self.plan.cells
            if cell.scoring.precision or missing[cell.key] or missing.get(cell.search_key)
        ]
        with chdir(self.cwd):
            self._estimates |= timed_prices(self.plan, cells, self._estimates, self.loader)

    def missing(self) -> dict[str, list[range]]:
        """By item key, the units that neither the work folder nor an archive holds."""
        missing = self._not_in_workspace()
        for key in resting_on(self._audit.changed(self.workspace), self.items) if self._lock is None else []:
            missing[key] = [self.items[key].units]
        for archive, item in self._offers(missing) if self._lock is None else []:
            with _or_computed_again():
                held = item.archived(archive)
                missing[item.key] = [gap for units in missing[item.key] for gap in gaps(units, held)]
        return missing

    def begin(self, say: Callable[[str], None]) -> None:
        """Take the folder for this process, freeze the plan there, and bring in what archives already hold."""
        folder = self.workspace.folder
        self._lock, self.workspace = lock_folder(folder), Workspace(folder)
        cancel_leftover_jobs(folder)
        self.workspace.remove_unfinished_files()
        for stale in (RUNS, LOGS):
            shutil.rmtree(folder / stale, ignore_errors=True)
        write_archive(folder / PLAN, self.plan)
        self._audit.check_journals(self.workspace)
        for archive, cell, episodes in self._archived_journals():
            self._audit.adopt(archive, [cell.journal_key], self.workspace)
            for episode in episodes:
                with _or_computed_again():
                    self.workspace.write_journal(cell, episode, archive.journal(cell, episode))
        missing, reused = self._not_in_workspace(), dict[Path, set[str]]()
        for archive, item in self._offers(missing):
            with _or_computed_again():
                if item.archived(archive):
                    self._audit.adopt(archive, [item.key, *item.needs], self.workspace)
                    item.restore(archive, self.workspace)
                    reused.setdefault(archive.path, set()).add(item.key)
        discarded = self._audit.discard_stale(self.workspace, say)
        if any(self._not_in_workspace().values()):  # the same plan may now give other numbers
            retract(self.workspace)
        for path, keys in reused.items():
            cells = {cell.key for cell in self.plan.cells if keys & {cell.key, cell.search_key, cell.training_key}}
            if cells := cells - discarded:
                say(f"Reusing results of {len(cells)} of the study's cells from {path}")

    def end(self) -> None:
        """Let another run have the folder. The end of the process does so too."""
        for code in self.loader.held.values():
            code.settle()
        if self._lock is not None:
            os.close(self._lock)
        self._lock, self.workspace = None, Workspace(self.workspace.folder, tidies=False)

    def _not_in_workspace(self) -> dict[str, list[range]]:
        return {key: item.missing(self.workspace, item.units) for key, item in self.items.items()}

    def _offers(self, missing: Mapping[str, list[range]]) -> Iterator[tuple[Archive, Item]]:
        """Each unfinished item with each archive that may have it."""
        for archive, unfit in self._archives():
            yield from ((archive, item) for key, item in self.items.items() if missing[key] and key not in unfit)

    def _archived_journals(self) -> Iterator[tuple[Archive, Cell, set[int]]]:
        """The episodes whose journals only an archive has."""
        for archive, unfit in self._archives() if self.plan.journalled else []:
            for cell in (cell for cell in self.plan.journalled if cell.journal_key not in unfit):
                yield archive, cell, set(archive.journals(cell)) - self.workspace.journals(cell).keys()

    def _archives(self) -> Iterator[tuple[Archive, set[str]]]:
        """The output folder's and one beside the study, each with the keys not to take from it."""
        for path in dict.fromkeys([self.out / NAME, self.loader.folder / NAME]):
            try:
                archive = Archive(path) if path.exists() else None
                if archive and archive.plan.cells:
                    yield archive, resting_on(self._audit.unfit(archive, self.workspace), self.items)
            except Error as error:
                warnings.warn(f"{error}; nothing of it is reused", stacklevel=1)


@contextmanager
def _or_computed_again() -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        warnings.warn(f"{error}; it will be computed again", stacklevel=1)


def lock_folder(folder: Path) -> int:
    """The kernel frees this lock when the process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder / "driver.lock", os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(lock)
        if isinstance(error, BlockingIOError):
            raise Error(f"another run is already using {folder.parent}; wait for it, or stop it") from None
        raise Error(f"cannot lock {folder} ({error.strerror}): choose a file system that supports flock") from None
    return lock
