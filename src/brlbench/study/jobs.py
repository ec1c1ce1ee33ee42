"""Pack a plan's work into jobs. Packing depends on the study, never on what is done."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil

from brlbench.engine.pool import block_count
from brlbench.study.costs import Cost, distinct, searches
from brlbench.study.plan import Cell, Plan

_MOST_SHARDS = 10_000
_SEARCH_SHARE = 0.25  # of a shard's size: shards wait for searches, and UCB1 runs on one rank


@dataclass
class Job:
    work: list[tuple[str, int, int]] = field(default_factory=list)  # a cell's id, and a range of episodes or blocks
    needs: list[str] = field(default_factory=list)  # other jobs' names
    seconds: float = 0
    bytes: float = 0

    def add(self, cell: Cell, start: int, stop: int, seconds: float, cost: Cost) -> None:
        self.work.append((cell.id, start, stop))
        self.seconds, self.bytes = self.seconds + seconds, max(self.bytes, cost.bytes)


def pack(plan: Plan, costs: dict[str, Cost], shard_seconds: float) -> dict[str, Job]:
    """Jobs by name, such as shard/3, each of about `shard_seconds` of core time at most."""
    jobs: dict[str, Job] = {}
    makers: dict[str, str] = {}  # the job behind each pool key and search key
    longest = {cell.pool_key: cell for cell in sorted(plan.cells, key=lambda cell: cell.episodes)}
    for number, cell in enumerate(longest.values()):
        makers[cell.pool_key] = f"pool/{number}"
        jobs[f"pool/{number}"] = Job([(cell.id, 0, block_count(plan.distributions[cell.test_digest], cell.episodes))])

    for method in ("ucb1", "halving"):
        name, job = "", Job(seconds=float("inf"))
        for cell in searches(cell for cell in plan.cells if cell.tuning and cell.tuning["search"] == method):
            if job.seconds >= shard_seconds * (_SEARCH_SHARE if method == "ucb1" else 1):
                name = f"{method}/{len(jobs)}"
                jobs[name] = job = Job()
            job.add(cell, 0, 0, costs[cell.key].search_seconds, costs[cell.key])
            makers[cell.search_key] = name

    cells = {cell.id: cell for cell in distinct(plan.cells)}
    for number, job in enumerate(_shards(list(cells.values()), costs, shard_seconds)):
        keys = [key for name, _, _ in job.work for key in (cells[name].pool_key, cells[name].search_key)]
        job.needs = sorted({makers[key] for key in keys if key in makers})
        jobs[f"shard/{number}"] = job
    return jobs


def _shards(cells: list[Cell], costs: dict[str, Cost], shard_seconds: float) -> Iterator[Job]:
    """Equal shares, with the cells that wait for no search first."""
    total = sum(cell.episodes * costs[cell.key].episode_seconds for cell in cells)
    share, job = total / min(ceil(total / shard_seconds), _MOST_SHARDS) * (1 + 1e-9), Job()
    for cell in sorted(cells, key=lambda cell: bool(cell.tuning)):
        cost, start = costs[cell.key], 0
        while start < cell.episodes:
            stop = min(cell.episodes, start + ceil((share - job.seconds) / cost.episode_seconds))
            job.add(cell, start, stop, (stop - start) * cost.episode_seconds, cost)
            start = stop
            if job.seconds >= share:
                yield job
                job = Job()
    if job.work:
        yield job
