"""How rooms are walked: by the best policy, and by the agents."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from math import isclose
from typing import NamedTuple, cast

import numpy as np

from brlbench.arrays import Array
from brlbench.contract.agent import Agent
from brlbench.engine.outcomes import setup_seconds
from brlbench.engine.survey import pool_mdps
from brlbench.errors import Error
from brlbench.hidden.walks import best_walks, objection_to_walks
from brlbench.problems.mixture import Drawn, Mixture
from brlbench.protocol import Protocol
from brlbench.report.data.brackets import NO_BRACKET
from brlbench.report.data.groups import Group
from brlbench.report.data.replay import replay_of
from brlbench.report.data.seeds import Seeds
from brlbench.report.text import estimate
from brlbench.storage.archive import Archive
from brlbench.study.cells import Cell

# A report must be quick. Within these limits a search takes about a second.
_BEAM, _MOST_HYPOTHESES, _MOST_SECONDS = 100, 400, 2
_FIRST_FEW = 15


class Walks(NamedTuple):
    """A policy's steps. Each array is [MDP, step]."""

    name: str
    successors: Array
    rewards: Array


def best_policy(group: Group) -> Walks | None:
    """In each MDP of a small mixture without chance. It is called optimal only if it meets a stored ceiling."""
    test, protocol = group.test, group.protocol
    if objection_to_walks(test, protocol) or len((mixture := cast(Mixture, test)).weights) > _MOST_HYPOTHESES:
        return None
    walks, score = _searched(mixture, protocol)
    ceiling = group.frames.brackets.get(group.key[:2], NO_BRACKET).ceiling
    suite = group.frames.standings
    stored = suite.references[group.first.test] if suite and group.first.scoring.suite else None
    tops = [ceiling.value] if ceiling else [stored.best.mean] if stored and stored.is_exact else []
    is_optimal = any(isclose(score, top, rel_tol=1e-6) for top in tops)
    return walks._replace(name="Bayes-optimal" if is_optimal else f"Best policy found (scores {estimate(score)})")


def hypotheses_in(group: Group, episodes: range) -> Array:
    return cast(Drawn, pool_mdps(group.test, group.first.pool.seed, episodes)).numbers


def typical_episode(group: Group) -> int:
    """Of the first few, the median by what can be earned in it. No agent's luck has a part in that."""
    cell = group.frames.cell(group.played_here["cell"].iloc[0])
    [outcomes] = Seeds(group.frames.archive, [cell]).outcomes
    order = np.argsort(outcomes["optimal_value"][:_FIRST_FEW], kind="stable")
    return int(outcomes["episode"][order[len(order) // 2]])


def walks_of(group: Group, episode: int) -> Iterator[Walks]:
    """The best policy's, then those of the agents that the archive can replay, best first."""
    number = hypotheses_in(group, range(episode, episode + 1))
    if best := best_policy(group):
        yield Walks(best.name, best.successors[number], best.rewards[number])
    else:
        told, _ = _searched(cast(Mixture, group.test).subset(number), group.protocol)
        yield told._replace(name="Optimal, if told the task")
    archive = group.frames.archive
    for row in group.measure.best_first(group.played_here).to_dict("records"):
        cell = group.frames.cell(row["cell"])
        stored = archive.episodes(cell)
        if stored and (cell.is_external or row["online_seconds"] + setup_seconds(stored.outcomes) < _MOST_SECONDS):
            walks = []
            with suppress(Error, UserWarning), warnings.catch_warnings(action="error", category=UserWarning):
                walks = [walks_again(archive, cell, episode)]
            yield from walks


def walks_again(archive: Archive, cell: Cell, episode: int, agent_class: type[Agent] | None = None) -> Walks:
    steps = replay_of(archive, cell, episode, agent_class, None, judged=False).steps
    return Walks(cell.agent, steps["next_state"].to_numpy()[None], steps["reward"].to_numpy()[None])


@lru_cache(4)
def _searched(mixture: Mixture, protocol: Protocol) -> tuple[Walks, float]:
    policy, rows = best_walks(mixture, protocol, _BEAM), mixture.weighted.table.variants
    return Walks("", rows.successor[policy.variants], rows.reward[policy.variants]), policy.score
