"""One file for each kind of work item."""

from collections.abc import Iterable
from itertools import groupby

from brlbench.pipeline.items import Item
from brlbench.pipeline.stages.episodes import EpisodesItem
from brlbench.pipeline.stages.pool import PoolItem
from brlbench.pipeline.stages.rounds import rounds_of
from brlbench.pipeline.stages.search import SearchItem
from brlbench.pipeline.stages.train import TrainItem
from brlbench.pipeline.workers import Workers
from brlbench.study.costs import distinct, pools, searches, trainings
from brlbench.study.plan import Plan


def items_of(plan: Plan) -> dict[str, Item]:
    """By key; each may need those before it. Every rank calls this, so it is quick and runs no user's code."""
    # Cells that wait for no offline step come first.
    played = sorted(distinct(plan.played), key=lambda cell: bool(cell.offline.tuning or cell.trainings))
    items = [
        *(PoolItem(work, plan.setting(work)) for work in pools(plan.all_work)),
        *map(TrainItem, trainings(plan.played)),
        *map(SearchItem, searches(plan.cells)),
        *map(EpisodesItem, [*played, *distinct(plan.ceilings)]),
        *rounds_of(plan),
    ]
    return {item.key: item for item in items}


def compute(workers: Workers, work: Iterable[tuple[Item, range]]) -> None:
    """Whatever is missing of some ranges of items, in order. Jobs and the Python functions both come here."""
    for (stage, _), together in groupby(_in_waves(work), lambda entry: (type(entry[1]), entry[0])):
        missing = [(item, gap) for _, item, units in together for gap in item.missing(workers.context.workspace, units)]
        for item, gap in missing:
            workers.context.monitor.expect(item.key, len(gap))
        stage.compute_all(workers, missing)


def compute_whole(workers: Workers) -> None:
    compute(workers, [(item, item.units) for item in items_of(workers.context.plan).values()])


def _in_waves(work: Iterable[tuple[Item, range]]) -> Iterable[tuple[int, Item, range]]:
    """Numbers the stretches in which no item needs another."""
    wave, keys = 0, set[str]()
    for item, units in work:
        if keys.intersection(item.needs):
            wave, keys = wave + 1, set()
        keys.add(item.key)
        yield wave, item, units
