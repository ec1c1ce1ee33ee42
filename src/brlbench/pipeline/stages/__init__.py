"""One file for each kind of work item."""

from collections.abc import Iterable
from itertools import groupby

from brlbench.pipeline.items import Item
from brlbench.pipeline.stages.episodes import EpisodesItem
from brlbench.pipeline.stages.pool import PoolItem
from brlbench.pipeline.stages.rounds import RoundItem
from brlbench.pipeline.stages.search import SearchItem
from brlbench.pipeline.stages.train import TrainItem
from brlbench.pipeline.workers import Workers
from brlbench.study.plan import Plan

# Each may need those before it.
STAGES: list[type[Item]] = [PoolItem, TrainItem, SearchItem, EpisodesItem, RoundItem]


def items_of(plan: Plan) -> dict[str, Item]:
    """By key, in an order in which they can be computed."""
    return {item.key: item for stage in STAGES for item in stage.all_of(plan)}


def compute(workers: Workers, work: Iterable[tuple[Item, range]]) -> None:
    """Whatever is missing of some ranges of items, in order. Jobs and the Python functions both come here."""
    for (stage, _), together in groupby(_in_waves(work), lambda entry: (type(entry[1]), entry[0])):
        missing = [(item, gap) for _, item, units in together for gap in item.missing(workers.context.workspace, units)]
        for item, gap in missing:
            workers.context.monitor.expect(item.key, len(gap))
        stage.compute_all(workers, missing)


def compute_whole(workers: Workers) -> None:
    compute(workers, [(item, range(item.size)) for item in items_of(workers.context.plan).values()])


def _in_waves(work: Iterable[tuple[Item, range]]) -> Iterable[tuple[int, Item, range]]:
    """Numbers the stretches in which no item needs another."""
    wave, keys = 0, set[str]()
    for item, units in work:
        if keys.intersection(item.needs):
            wave, keys = wave + 1, set()
        keys.add(item.key)
        yield wave, item, units
