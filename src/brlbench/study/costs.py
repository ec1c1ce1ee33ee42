"""Rough estimates of a cell's needs, for packing jobs, requesting resources and showing progress."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, TypeVar

from brlbench.contract.agent import Agent
from brlbench.contract.hooks import demands_of, most_lanes
from brlbench.engine.controls import controls_seconds
from brlbench.engine.judged import judging_seconds
from brlbench.engine.pool import block_size
from brlbench.study.cells import CeilingWork, Cell, Work
from brlbench.study.loading import loaded_agent
from brlbench.study.plan import Plan
from brlbench.tuning.space import space_of

# Agents state their cost on a Zen 5 core. A Zen 3 takes about 1.6 times as long, and a Zen 1 nearly 3 times.
_TYPICAL_SLOWDOWN = 1.5
_SEARCH_SLOWDOWN = 1.4  # a search plays small batches, and draws their MDPs
_Work = TypeVar("_Work", bound=Work)
_Loader = Callable[[Cell, Path], AbstractContextManager[Agent]]


class Cost(NamedTuple):
    episode_seconds: float
    search_seconds: float
    mdp_seconds: float  # to draw and solve one MDP of the pool
    bytes: float
    guessed: bool = False  # for a user's agent that has not been timed
    judging_seconds: float = 0  # of an episode
    training_seconds: float = 0  # where they are known

    def times(self, ratio: float) -> "Cost":
        """Once an episode has been timed, at `ratio` times the guess."""
        episode, search = ratio * self.episode_seconds, ratio * self.search_seconds
        return self._replace(episode_seconds=episode, search_seconds=search, guessed=False)


def estimate_costs(plan: Plan, folder: Path, load: _Loader = loaded_agent) -> dict[str, Cost]:
    """By cell key."""
    return {cell.key: _estimate(plan, cell, load, folder) for cell in plan.all_work}


def _estimate(plan: Plan, cell: Work, load: _Loader, folder: Path) -> Cost:
    setting = plan.setting(cell)
    mdp_seconds = 1e-5 + 6e-9 * setting.test.mdp_bytes
    pool_bytes = 3 * block_size(setting.test) * setting.test.mdp_bytes + 10 * setting.test.rewards.nbytes
    if isinstance(cell, CeilingWork):
        seconds, own_bytes = cell.ceiling.needs(setting)
        return Cost(_TYPICAL_SLOWDOWN * seconds, 0, mdp_seconds, own_bytes + pool_bytes)
    assert isinstance(cell, Cell)
    with load(cell, folder) as loaded:
        candidates = space_of(loaded).candidates()
        demands = [demands_of(agent, setting.prior, setting.protocol) for agent in candidates]
    step = fmean(demand.seconds_per_step for demand in demands)
    pulls = max(cell.offline.tuning["pulls"], len(candidates)) if cell.offline.tuning and len(candidates) > 1 else 0
    agent_bytes = max(
        each.bytes * most_lanes(agent, setting.prior, setting.protocol)
        for agent, each in zip(candidates, demands, strict=True)
    )
    return Cost(
        episode_seconds=_TYPICAL_SLOWDOWN * (step * cell.protocol.horizon + controls_seconds(setting)),
        search_seconds=_TYPICAL_SLOWDOWN * _SEARCH_SLOWDOWN * step * cell.protocol.horizon * pulls,
        mdp_seconds=mdp_seconds,
        guessed=not cell.spec.built_in,
        bytes=agent_bytes * (2 if cell.scoring.curves else 1) + pool_bytes,
        judging_seconds=_TYPICAL_SLOWDOWN * judging_seconds(setting) if cell.judge else 0,
        training_seconds=_TYPICAL_SLOWDOWN * demands[0].training_seconds,
    )


def distinct(cells: Iterable[_Work]) -> list[_Work]:
    """One cell for each key, the one with most episodes: cells that differ only in names share their work."""
    by_key: dict[str, _Work] = {}
    for cell in cells:
        if cell.key not in by_key or cell.sure_episodes > by_key[cell.key].sure_episodes:
            by_key[cell.key] = cell
    return list(by_key.values())


def searches(cells: Iterable[Cell]) -> list[Cell]:
    """One cell for each offline search."""
    return list({cell.search_key: cell for cell in cells if cell.offline.tuning}.values())


def trainings(cells: Iterable[Cell]) -> list[Cell]:
    """One cell for each training."""
    return list({cell.training_key: cell for cell in cells if cell.offline.training}.values())
