"""Rough estimates of what work needs, for packing jobs, requesting resources and showing progress."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple, TypeVar

from brlbench.contract.hooks import demands_of, most_lanes
from brlbench.engine.controls import controls_seconds
from brlbench.engine.judged import judging_seconds
from brlbench.engine.pool import block_size
from brlbench.engine.setting import Setting
from brlbench.problems.mixture import Mixture
from brlbench.problems.problem import Problem
from brlbench.study.cells import CeilingWork, Cell, Work
from brlbench.study.loading import Loader
from brlbench.study.plan import Plan
from brlbench.tuning.space import space_of

# Agents state their cost on a Zen 5 core. A Zen 3 takes about 1.6 times as long, and a Zen 1 nearly 3 times.
_TYPICAL_SLOWDOWN = 1.5
_SEARCH_SLOWDOWN = 1.4  # a search plays small batches, and draws their MDPs
_Work = TypeVar("_Work", bound=Work)


class Price(NamedTuple):
    """Of one unit of work: a block of MDPs, a training, a pull of a search, or an episode."""

    seconds: float  # of core time
    bytes: float = 0  # on each rank
    guessed: bool = False  # for a user's code that has not been timed
    judging_seconds: float = 0  # the part of `seconds` that is the same whatever the agent

    @property
    def own_seconds(self) -> float:
        return self.seconds - self.judging_seconds

    def times(self, ratio: float) -> "Price":
        """Once an episode has been timed, at `ratio` times the guess."""
        return self._replace(seconds=ratio * self.own_seconds + self.judging_seconds, guessed=False)


_USERS_TRAINING = Price(seconds=60, bytes=1.2e9, guessed=True)


def estimate_prices(plan: Plan, loader: Loader) -> dict[str, Price]:
    """By the key of each pool, training, search, cell and ceiling."""
    return dict(entry for work in plan.all_work for entry in _prices(work, plan.setting(work), loader))


def mdp_seconds(test: Problem) -> float:
    """To draw and solve one."""
    return 1e-5 + 5e-8 * test.mdp_bytes / 8


def _prices(cell: Work, setting: Setting, loader: Loader) -> Iterator[tuple[str, Price]]:
    yield cell.pool.key, Price(mdp_seconds(setting.test) * block_size(setting.test))
    pool_bytes = 3 * block_size(setting.test) * setting.test.mdp_bytes + 10 * (
        setting.test.rewards.nbytes if isinstance(setting.test, Mixture) else setting.test.mdp_bytes
    )
    if isinstance(cell, CeilingWork):
        seconds, own_bytes = cell.ceiling.needs(setting)
        yield cell.key, Price(_TYPICAL_SLOWDOWN * seconds, own_bytes + pool_bytes)
        return
    assert isinstance(cell, Cell)
    with loader.agent(cell) as loaded:
        candidates = space_of(loaded).candidates()
        demands = [demands_of(agent, setting.prior, setting.protocol) for agent in candidates]
    playing = _TYPICAL_SLOWDOWN * fmean(demand.seconds_per_step for demand in demands) * cell.protocol.horizon
    judging = _TYPICAL_SLOWDOWN * judging_seconds(setting) if cell.judge else 0
    agent_bytes = max(
        each.bytes * most_lanes(agent, setting.prior, setting.protocol)
        for agent, each in zip(candidates, demands, strict=True)
    )
    size, guessed = agent_bytes * (2 if cell.scoring.curves else 1) + pool_bytes, not cell.spec.built_in
    yield cell.key, Price(playing + _TYPICAL_SLOWDOWN * controls_seconds(setting) + judging, size, guessed, judging)
    if cell.offline.tuning:
        pulls = max(1, len(candidates) / cell.offline.tuning["pulls"]) if len(candidates) > 1 else 0  # for each asked
        yield cell.search_key, Price(_SEARCH_SLOWDOWN * playing * pulls, size, guessed)
    if cell.offline.training:
        seconds = _TYPICAL_SLOWDOWN * demands[0].training_seconds
        yield cell.training_key, Price(seconds, size) if seconds else _USERS_TRAINING


def distinct(cells: Iterable[_Work]) -> list[_Work]:
    """One cell for each key, the one with most episodes: cells that differ only in names share their work."""
    by_key: dict[str, _Work] = {}
    for cell in cells:
        if cell.key not in by_key or cell.sure_episodes > by_key[cell.key].sure_episodes:
            by_key[cell.key] = cell
    return list(by_key.values())


def pools(cells: Iterable[Work]) -> list[Work]:
    """For each pool, the work that takes most of it."""
    return list({cell.pool.key: cell for cell in sorted(cells, key=lambda cell: cell.sure_episodes)}.values())


def searches(cells: Iterable[Cell]) -> list[Cell]:
    """One cell for each offline search."""
    return list({cell.search_key: cell for cell in cells if cell.offline.tuning}.values())


def trainings(cells: Iterable[Cell]) -> list[Cell]:
    """One cell for each training."""
    return list({cell.training_key: cell for cell in cells if cell.offline.training}.values())
