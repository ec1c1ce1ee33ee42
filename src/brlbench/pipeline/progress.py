"""How much of a plan is done, and about how much core time is left."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from brlbench.errors import Error
from brlbench.storage.archive import NAME, Archive
from brlbench.storage.records import Episodes, SearchRecord
from brlbench.storage.workspace import Workspace, gaps
from brlbench.study.costs import Cost, distinct, searches
from brlbench.study.plan import Cell, Plan


class Archived(NamedTuple):
    path: Path
    cell: Cell
    episodes: Episodes | None
    search: SearchRecord | None


def archived_work(plan: Plan, workspace: Workspace, study_folder: Path) -> Iterator[Archived]:
    """What the workspace lacks and an archive has: the one in the output folder, or one beside the study."""
    for path in dict.fromkeys([workspace.folder.parent / NAME, study_folder / NAME]):
        try:
            archive = Archive(path) if path.exists() else None
            stored = archive.plan.cells if archive else []
        except Error as error:
            warnings.warn(f"{error}; nothing of it is reused", stacklevel=1)
            continue
        by_key, by_search = {c.key: c for c in distinct(stored)}, {c.search_key: c for c in searches(stored)}
        for cell in distinct(plan.cells) if archive else []:
            assert archive
            wants_episodes = cell.key in by_key and any(gaps(range(cell.episodes), workspace.pieces(cell)))
            wants_search = cell.search_key in by_search and not workspace.finished_search(cell)
            try:
                episodes = archive.episodes(by_key[cell.key]) if wants_episodes else None
                search = archive.search(by_search[cell.search_key]) if wants_search else None
                if episodes or search:
                    yield Archived(path, cell, episodes, search)
            except Error as error:
                warnings.warn(f"{error}; it will be computed again", stacklevel=1)


class Progress:
    def __init__(self, plan: Plan, costs: dict[str, Cost], workspace: Workspace) -> None:
        self._plan, self._costs, self._workspace = plan, costs, workspace
        self._archived: dict[str, list[range]] = {}
        self._searched: set[str] = set()

    def count_archived(self, work: Archived) -> None:
        self._archived.setdefault(work.cell.key, []).extend(work.episodes.runs() if work.episodes else [])
        if work.search:
            self._searched.add(work.cell.search_key)

    def episodes_left(self, cell: Cell) -> int:
        done = [*self._workspace.pieces(cell), *self._archived.get(cell.key, [])]
        return sum(map(len, gaps(range(cell.episodes), done)))

    def search_left(self, cell: Cell) -> float:
        """As a share of the search."""
        if not cell.tuning or cell.search_key in self._searched:
            return 0
        record = self._workspace.read_search(cell)
        if record and record.finished:
            self._searched.add(cell.search_key)
            return 0
        return max(0, 1 - record.tally.pulls.sum() / cell.tuning["pulls"]) if record else 1

    def seconds_left(self) -> float:
        online = sum(
            self.episodes_left(cell) * self._costs[cell.key].episode_seconds for cell in distinct(self._plan.cells)
        )
        return online + sum(
            self.search_left(cell) * self._costs[cell.key].search_seconds for cell in searches(self._plan.cells)
        )
