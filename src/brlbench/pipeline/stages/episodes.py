"""The episodes of one cell. They are played in tasks of about a second, and saved in pieces."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from math import inf
from typing import Any, NamedTuple, Self

from brlbench.contract.hooks import is_batched
from brlbench.contract.trained import with_training
from brlbench.engine.fresh_starts import Watch
from brlbench.engine.loop import lanes_of
from brlbench.engine.outcomes import Outcomes, join, measure, take
from brlbench.pipeline.context import Context
from brlbench.pipeline.items import SAVE_SECONDS, Item, Price
from brlbench.pipeline.stages.pool import kept_block
from brlbench.pipeline.stages.search import chosen_for
from brlbench.pipeline.stages.train import judged_setting, training_of
from brlbench.pipeline.workers import Workers
from brlbench.storage.archive import Archive
from brlbench.storage.records import Episodes, Machine, without_repeats
from brlbench.storage.workspace import Workspace, gaps
from brlbench.study.cells import Work
from brlbench.study.costs import Cost, distinct
from brlbench.study.plan import Plan
from brlbench.tuning.space import space_of

_TASK_SECONDS = 1.0
_LONGEST_TASK_SECONDS = 30.0  # for which lanes are given up
_PIECE_BYTES = 20_000_000


class EpisodesItem(Item):
    rule, divisible = "shard", True
    first = 0  # the episode that its first unit is

    def __init__(self, cell: Work) -> None:
        self.key, self.size, self.label = cell.key, cell.sure_episodes, cell.title
        self.needs = [*sorted(cell.work_keys - {cell.key}), *cell.trainings]
        self.cell = cell

    @classmethod
    def all_of(cls, plan: Plan) -> Iterator[Self]:
        """Those that wait for no offline step come first."""
        played = distinct(plan.played)
        return map(cls, sorted(played, key=lambda cell: bool(cell.offline.tuning or cell.trainings)))

    def price(self, costs: Mapping[str, Cost]) -> Price:
        cost = costs[self.cell.key]
        return Price(cost.episode_seconds + cost.judging_seconds, cost.bytes, cost.guessed)

    def missing(self, workspace: Workspace, units: range) -> list[range]:
        return list(gaps(units, workspace.whole_pieces(self.cell, units)))

    def compute(self, workers: Workers, units: range) -> None:
        self.compute_all(workers, [(self, units)])

    @classmethod
    def compute_all(cls, workers: Workers, work: Sequence[tuple[Self, range]]) -> None:
        context, unsaved, left = workers.context, _Unsaved(workers.context), Counter[str]()
        work = [(item, range(item.first + units.start, item.first + units.stop)) for item, units in work]
        keys = {item.cell.id: item.key for item, _ in work}
        for item, episodes in work:
            left[item.cell.id] += len(episodes)
        splitters = {
            cell_id: item.splitter(workers) for cell_id, item in {item.cell.id: item for item, _ in work}.items()
        }
        tasks = (task for item, episodes in work for task in splitters[item.cell.id].tasks(episodes))
        try:
            for finished in workers.as_finished(cls.play, tasks):
                if finished:
                    played: _Played = finished[1]
                    splitters[played.cell_id].pace = played.seconds / len(played.episodes)
                    left[played.cell_id] -= len(played.episodes)
                    unsaved.add(played)
                    context.monitor.count(keys[played.cell_id], len(played.episodes), played.seconds)
                unsaved.save([run for run in unsaved.runs if run.is_due or not left[run.cell_id]])
        finally:  # also on Ctrl-C, and when an agent fails
            unsaved.save(list(unsaved.runs))

    def splitter(self, workers: Workers) -> "Splitter":
        choice = chosen_for(workers, cell := workers.context.cells[self.cell.id])
        with workers.context.monitor.watching(self.label), workers.context.agent(cell) as agent:
            lanes = lanes_of(space_of(agent).choose(choice), workers.context.plan.setting(cell))
            return Splitter(workers, cell, choice, lanes, batch=lanes if is_batched(agent) else 1)

    @classmethod
    def play(cls, context: Context, cell_id: str, choice: dict[str, Any], episodes: range) -> "_Played":
        cell, started = context.work[cell_id], time.perf_counter()
        with context.monitor.watching(cell.title, context.unit_seconds[cell.key]):
            found = cls.outcomes(context, cell_id, choice, episodes)
        context.note_inputs(cell)
        return _Played(cell_id, episodes, found, context.machine, time.perf_counter() - started)

    @staticmethod
    def outcomes(
        context: Context, cell_id: str, choice: dict[str, Any], episodes: range, watched: bool = True
    ) -> Outcomes:
        setting, pool = context.kept(judged_setting, cell_id), partial(kept_block, context, cell_id)
        with context.agent(context.cells[cell_id]) as agent:
            ready = with_training(space_of(agent).choose(choice), context.kept(training_of, cell_id))
            watch = context.kept(_watch, cell_id) if watched else None
            return measure(ready, setting, episodes, pool, context.monitor.whereabouts, watch)

    def archived(self, archive: Archive) -> list[range]:
        episodes = self._episodes_in(archive)
        return episodes.runs() if episodes else []

    def restore(self, archive: Archive, workspace: Workspace) -> None:
        for key in self.cell.trainings:
            if not (checksum := archive.training_checksum(key)) or checksum != workspace.training_checksum(key):
                return  # they were played, or judged, with other arrays
        if episodes := self._episodes_in(archive):
            for gap in [gap for run in episodes.runs() for gap in self.missing(workspace, run)]:
                first = int(episodes.outcomes["episode"].searchsorted(gap.start))
                rows = take(episodes.outcomes, slice(first, first + len(gap)))
                workspace.write_piece(self.cell, Episodes(rows, episodes.machines))

    def _episodes_in(self, archive: Archive) -> Episodes | None:
        stored = _cells_by_key(archive).get(self.key)
        return archive.episodes(stored) if stored else None


@lru_cache(1)
def _cells_by_key(archive: Archive) -> dict[str, Work]:
    return {cell.key: cell for cell in distinct(archive.plan.all_work)}


def _watch(context: Context, cell_id: str) -> Watch:
    return Watch(context.revival(context.cells[cell_id]))


class _Played(NamedTuple):
    cell_id: str
    episodes: range
    outcomes: Outcomes
    machine: Machine
    seconds: float


class Splitter:
    """Cuts a cell's episodes into tasks."""

    def __init__(self, workers: Workers, cell: Work, choice: dict[str, Any], lanes: int = 1, batch: int = 1) -> None:
        """A `batch` is played whole, whatever a task asks for."""
        self._cell, self._ranks, self._choice, self._lanes, self._batch = cell, workers.size, choice, lanes, batch
        self.pace = (
            _TASK_SECONDS if cell.runs_users_code else workers.context.unit_seconds[cell.key]
        )  # seconds an episode

    def tasks(self, episodes: range) -> Iterator[tuple[str, dict[str, Any], range]]:
        first = episodes.start
        while episodes:
            # A user's agent begins with short tasks, so that one that hangs takes few finished episodes with it.
            size = self._size(len(episodes), most=episodes.start - first if self._cell.runs_users_code else inf)
            size += -(episodes.start + size) % self._batch
            yield self._cell.id, self._choice, episodes[:size]
            episodes = episodes[size:]

    def _size(self, left: int, most: float) -> int:
        """About a second's worth, less near the end so that ranks finish together, and in whole sets of lanes."""
        lanes, full = max(1, min(self._lanes, int(_LONGEST_TASK_SECONDS / self.pace))), _TASK_SECONDS / self.pace
        return lanes * max(1, int(min(most, full, max(left // self._ranks, full / 10))) // lanes)


@dataclass(eq=False)
class _Run:
    """Consecutive episodes of a cell."""

    cell_id: str
    episodes: range
    parts: list[_Played]
    bytes: int
    since: float = field(default_factory=time.monotonic)

    @property
    def is_due(self) -> bool:
        return self.bytes > _PIECE_BYTES or time.monotonic() - self.since > SAVE_SECONDS

    def followed_by(self, other: "_Run") -> "_Run":
        episodes, since = range(self.episodes.start, other.episodes.stop), min(self.since, other.since)
        return _Run(self.cell_id, episodes, self.parts + other.parts, self.bytes + other.bytes, since)


class _Unsaved:
    """Tasks end in any order. Neighbours are joined while they wait, so that pieces are few."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.runs: list[_Run] = []

    def add(self, played: _Played) -> None:
        size = sum(values.nbytes for values in played.outcomes.values())
        new, apart = _Run(played.cell_id, played.episodes, [played], size), []
        for run in self.runs:
            if (run.cell_id, run.episodes.stop) == (new.cell_id, new.episodes.start):
                new = run.followed_by(new)
            elif (run.cell_id, run.episodes.start) == (new.cell_id, new.episodes.stop):
                new = new.followed_by(run)
            else:
                apart.append(run)
        self.runs = [*apart, new]

    def save(self, runs: list[_Run]) -> None:
        for run in runs:
            cell, machines = self._context.work[run.cell_id], without_repeats([part.machine for part in run.parts])
            self._context.workspace.write_piece(cell, Episodes(join(part.outcomes for part in run.parts), machines))
            self.runs.remove(run)
