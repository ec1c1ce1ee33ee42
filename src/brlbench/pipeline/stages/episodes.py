"""The episodes of one cell, or the scenarios of a ceiling. Tasks take about a second, and are saved in pieces."""

import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from math import inf
from typing import Self, cast

from brlbench.contract.external import ExternalAgent
from brlbench.contract.hooks import is_batched
from brlbench.contract.trained import with_training
from brlbench.engine.fresh_starts import Watch
from brlbench.engine.loop import lanes_of
from brlbench.engine.outcomes import Outcomes, measure
from brlbench.engine.script import Script
from brlbench.errors import Error
from brlbench.pipeline.context import Context
from brlbench.pipeline.items import SAVE_SECONDS, Item
from brlbench.pipeline.stages.pool import kept_block
from brlbench.pipeline.stages.search import chosen_for
from brlbench.pipeline.stages.train import judged_setting, training_of
from brlbench.pipeline.workers import Workers
from brlbench.storage.archive import Archive
from brlbench.storage.hdf5 import naming_a_full_disk
from brlbench.storage.records import Episodes
from brlbench.storage.workspace import Workspace, gaps
from brlbench.study.cells import CeilingWork, Cell, Work
from brlbench.tuning.space import Choice, space_of

_TASK_SECONDS = 1.0
_LONGEST_TASK_SECONDS = 30.0  # for which lanes are given up
_PIECE_BYTES = 20_000_000
_Played = tuple[str, range, Episodes, float]  # a cell's id, some of its episodes, their outcomes, and their seconds


class EpisodesItem(Item):
    def __init__(self, cell: Work) -> None:
        self.key, self.units = cell.key, range(cell.sure_episodes)
        self.needs = [*sorted(cell.work_keys - {cell.key}), *cell.trainings]
        self.cell, self.rule = cell, "optimum" if isinstance(cell, CeilingWork) else "shard"
        self.divisible = not cell.is_external  # several jobs would each make `concurrency` calls at once

    def missing(self, workspace: Workspace, units: range) -> list[range]:
        return list(gaps(units, workspace.whole_pieces(self.cell, units)))

    @classmethod
    def compute_all(cls, workers: Workers, work: Sequence[tuple[Self, range]]) -> None:
        context, items = workers.context, {item.cell.id: item for item, _ in work}
        splitters = {key: Splitter(workers, item.cell) for key, item in items.items() if not item.cell.is_external}
        left = Counter[str]()
        for item, episodes in work:
            left[item.cell.id] += len(episodes)
        by_cell = [(item.cell.id, episodes) for item, episodes in work]
        tasks = (task for key, episodes in by_cell if key in splitters for task in splitters[key].tasks(episodes))
        external = _play_externally(context, [(key, episodes) for key, episodes in by_cell if key not in splitters])
        unsaved: list[_Stretch] = []
        try:
            for finished in chain((each and each[1] for each in workers.as_finished(_play, tasks)), external):
                if finished:
                    cell_id, episodes, played, seconds = finished
                    size = sum(values.nbytes for values in played.outcomes.values())
                    _add(_Stretch(cell_id, episodes, [played], size), unsaved)
                    if cell_id in splitters:
                        splitters[cell_id].pace = seconds / len(episodes)
                    left[cell_id] -= len(episodes)
                    context.monitor.count(items[cell_id].key, len(episodes), seconds)
                for stretch in [each for each in unsaved if each.is_due or not left[each.cell_id]]:
                    stretch.save(context)
                    unsaved.remove(stretch)
        finally:  # also on Ctrl-C, and when an agent fails
            external.close()
            for stretch in unsaved:
                stretch.save(context)

    def archived(self, archive: Archive) -> list[range]:
        episodes = archive.episodes_like(self.cell)
        return episodes.runs() if episodes else []

    def restore(self, archive: Archive, workspace: Workspace) -> None:
        for key in self.cell.trainings:
            if not (checksum := archive.training_checksum(key)) or checksum != workspace.training_checksum(key):
                return  # they were played, or judged, with other arrays
        if episodes := archive.episodes_like(self.cell):
            for gap in [gap for run in episodes.runs() for gap in self.missing(workspace, run)]:
                first = int(episodes.outcomes["episode"].searchsorted(gap.start))
                workspace.write_piece(self.cell, episodes.part(slice(first, first + len(gap))))


def outcomes_of(context: Context, cell_id: str, choice: Choice, episodes: range, watched: bool = True) -> Outcomes:
    setting, pool = context.kept(judged_setting, cell_id), partial(kept_block, context, cell_id)
    if isinstance(work := context.work[cell_id], CeilingWork):
        return work.ceiling.measure(setting, episodes, pool)
    with context.loader.agent(context.cells[cell_id]) as agent:
        ready = with_training(space_of(agent).choose(choice), context.kept(training_of, cell_id))
        watch = context.kept(watch_of, cell_id) if watched else None
        return measure(ready, setting, episodes, pool, context.monitor.whereabouts, watch)


def _play(context: Context, cell_id: str, choice: Choice, episodes: range) -> _Played:
    cell, started = context.work[cell_id], time.perf_counter()
    with context.monitor.watching(cell.title, context.unit_seconds[cell.key]):
        found = outcomes_of(context, cell_id, choice, episodes)
    context.note_inputs(cell)
    return cell_id, episodes, Episodes(found, [context.machine]), time.perf_counter() - started


def _play_externally(context: Context, work: Iterable[tuple[str, range]]) -> Generator[_Played | None, None, None]:
    """Each episode as it ends, and None while waiting. One process makes all calls, so `concurrency` is their limit."""
    for cell_id, episodes in work:
        from brlbench.engine.external import decide  # tenacity is slow to import, and most jobs do without

        cell, pool = context.cells[cell_id], partial(kept_block, context, cell_id)
        setting, folder = context.kept(judged_setting, cell_id), context.workspace.journal_folder(cell)
        with (
            context.monitor.watching(cell.title),
            naming_a_full_disk(folder),
            context.loader.agent(cell) as agent,
            closing(decide(cast(ExternalAgent, agent), setting, episodes, pool, folder)) as deciding,
        ):
            try:
                counted = 0.0  # of the episodes under way
                for ended, decisions in deciding:
                    context.note_inputs(cell)
                    context.monitor.count(cell.key, (under_way := decisions / cell.protocol.horizon) - counted)
                    counted = under_way
                    for number, made in ended.items():
                        found = measure(Script.of({number: made}), setting, one := range(number, number + 1), pool)
                        seconds = sum(each.seconds for each in made) / cast(ExternalAgent, agent).concurrency
                        yield cell_id, one, Episodes(found, [context.machine]), seconds
                    yield None
            except Error:
                context.note_inputs(cell)  # what it read decided the journal's last lines too
                raise


def watch_of(context: Context, cell_id: str) -> Watch:
    return Watch(context.loader.revival(context.cells[cell_id]))


class Splitter:
    """Cuts a cell's episodes into tasks."""

    def __init__(self, workers: Workers, cell: Work) -> None:
        context, self._cell, self._ranks = workers.context, cell, workers.size
        self.pace = _TASK_SECONDS if cell.runs_users_code else context.unit_seconds[cell.key]  # seconds an episode
        self._choice, self._lanes, self._batch = Choice(), 1, 1  # a batch is played whole, whatever a task asks for
        if isinstance(cell, Cell):
            self._choice = chosen_for(workers, cell)
            with context.monitor.watching(cell.title), context.loader.agent(cell) as agent:
                self._lanes = lanes_of(space_of(agent).choose(self._choice), context.plan.setting(cell))
                self._batch = self._lanes if is_batched(agent) else 1

    def tasks(self, episodes: range) -> Iterator[tuple[str, Choice, range]]:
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
class _Stretch:
    """Consecutive episodes of a cell, which wait to be saved."""

    cell_id: str
    episodes: range
    parts: list[Episodes]
    bytes: int
    since: float = field(default_factory=time.monotonic)

    @property
    def is_due(self) -> bool:
        return self.bytes > _PIECE_BYTES or time.monotonic() - self.since > SAVE_SECONDS

    def followed_by(self, other: "_Stretch") -> "_Stretch":
        episodes, since = range(self.episodes.start, other.episodes.stop), min(self.since, other.since)
        return _Stretch(self.cell_id, episodes, self.parts + other.parts, self.bytes + other.bytes, since)

    def save(self, context: Context) -> None:
        context.workspace.write_piece(context.work[self.cell_id], Episodes.joined(self.parts))


def _add(new: _Stretch, unsaved: list[_Stretch]) -> None:
    """Tasks end in any order. Neighbours are joined while they wait, so that pieces are few."""
    apart = []
    for old in unsaved:
        if (old.cell_id, old.episodes.stop) == (new.cell_id, new.episodes.start):
            new = old.followed_by(new)
        elif (old.cell_id, old.episodes.start) == (new.cell_id, new.episodes.stop):
            new = new.followed_by(old)
        else:
            apart.append(old)
    unsaved[:] = [*apart, new]
