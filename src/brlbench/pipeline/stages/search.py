"""The offline search of one agent under one prior. A unit is a pull."""

import time
from contextlib import nullcontext
from typing import Any

from brlbench.arrays import Array
from brlbench.engine.fresh_starts import Watch
from brlbench.engine.procedure import Tuning
from brlbench.pipeline.context import Context
from brlbench.pipeline.items import SAVE_SECONDS, Item
from brlbench.pipeline.workers import Workers
from brlbench.storage.records import SearchRecord
from brlbench.storage.workspace import Workspace
from brlbench.study.cells import Cell
from brlbench.tuning.search import Search
from brlbench.tuning.tally import Tally


class SearchItem(Item):
    kept_in = "searches"

    def __init__(self, cell: Cell) -> None:
        assert cell.offline.tuning
        self.key, self.units = cell.search_key, range(cell.offline.tuning["pulls"])
        self.parallel = cell.offline.tuning["search"] != "ucb1"
        self.rule = "halving" if self.parallel else "ucb1"
        self._cell = cell

    def missing(self, workspace: Workspace, units: range) -> list[range]:
        record = workspace.read_search(self._cell)
        return [] if record and record.finished else [self.units[self._pulls_done(record) :]]

    def compute(self, workers: Workers, units: range) -> None:
        context, cell, counted = workers.context, self._cell, units.start
        with context.monitor.watching(_label(cell)):
            search = context.kept(_search, cell.id)
            choices = search.choices
            record = context.workspace.read_search(cell) or SearchRecord(choices, Tally.blank(len(choices)), False)
            steps = search.steps(record.tally, lambda tasks: workers.map(_pull, ((cell.id, *task) for task in tasks)))
            while not record.finished:
                until = time.monotonic() + SAVE_SECONDS
                with nullcontext() if self.parallel else context.loader.agent(cell):  # UCB1 pulls here, not in tasks
                    for _ in steps:
                        context.monitor.count(self.key, self._pulls_done(record) - counted)
                        counted = self._pulls_done(record)
                        if time.monotonic() > until:
                            break
                    else:
                        record.finished = True
                context.note_inputs(cell)
                context.workspace.write_search(cell, record)
        context.monitor.count(self.key, self.size - counted)

    def _pulls_done(self, record: SearchRecord | None) -> int:
        """The last unit stands for the verdict."""
        return min(int(record.tally.pulls.sum()), self.size - 1) if record else 0


def chosen_for(workers: Workers, cell: Cell) -> dict[str, Any]:
    """The offline pick. The search runs again if its file has come to harm."""
    if not cell.offline.tuning:
        return {}
    item, workspace = SearchItem(cell), workers.context.workspace
    for pulls in item.missing(workspace, item.units):
        item.compute(workers, pulls)
    record = workspace.finished_search(cell)
    assert record
    return record.chosen


def _label(cell: Cell) -> str:
    return f"the offline search of {cell.agent_and_seed} (prior {cell.prior})"


def _search(context: Context, cell_id: str) -> Search:
    cell = context.cells[cell_id]
    tuning, watch = Tuning(**cell.offline.tuning or {}), Watch(context.loader.revival(cell))
    with context.loader.agent(cell) as agent:
        return Search(agent, context.plan.offline_setting(cell), tuning, watch)


def _pull(context: Context, cell_id: str, candidate: int, episodes: range, phase: str) -> tuple[Array, float]:
    cell = context.cells[cell_id]
    with context.monitor.watching(_label(cell)):
        search = context.kept(_search, cell_id)
        with context.loader.agent(cell):
            pulled = search.pull(candidate, episodes, phase)
    context.note_inputs(cell)
    return pulled
