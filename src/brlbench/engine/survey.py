"""What a test's MDPs can do: from its belief, or for want of one from the first MDPs of its pool."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.belief import COIN
from brlbench.beliefs.rewards import Bernoulli, Normal
from brlbench.kernels import streams
from brlbench.problems.distribution import Distribution
from brlbench.problems.families import DeepSea, Family
from brlbench.problems.mixture import Mixture
from brlbench.problems.problem import MDPs, Problem
from brlbench.solvers.slots import BySuccessor

_MOST_MDPS, _MOST_BYTES = 4096, 2**27
_BYTES_AT_ONCE = 2**23
_MOST_ROWS = 300_000
_RARE = 0.05


class Moves(NamedTuple):
    """The possible steps of some MDPs, by state. Their states are numbered through, as if they were one MDP's."""

    state: Array
    action: Array
    successor: Array
    chance: Array
    reward: Array  # its mean
    lowest: Array  # that the step can pay
    highest: Array


class Survey(NamedTuple):
    moves: Moves
    start: Array  # [mdp, state]
    largest_reward: float
    # [state], for the mean MDP of a belief: by how much one outcome there can move the belief; and one that is rare
    share: Array | float = 0.0
    rare_share: Array | float = 0.0


def pool_mdps(test: Problem, seed: int, numbers: range) -> MDPs:
    return test.draw_mdps(streams.keys(streams.root(seed, "pool"), numbers))


def largest_reward(test: Problem, seed: int, episodes: int) -> float:
    """A family's own is that of one draw, so all the MDPs that are played count, and those surveyed."""
    return _largest_of_family(test, seed, episodes) if isinstance(test, Family) else test.largest_reward


@lru_cache(1)
def _largest_of_family(test: Family, seed: int, episodes: int) -> float:
    found = survey(test, seed)
    later = (float(np.abs(mdps.rewards).max()) for _, mdps in _parts(test, seed, range(len(found.start), episodes)))
    return max(test.largest_reward, found.largest_reward, *later)


def survey(test: Problem, seed: int) -> Survey:
    if isinstance(test, Mixture):
        return _of_hypotheses(test)
    return _of_belief(test) if isinstance(test, Distribution) and test.matching_belief else _of_pool(test, seed)


def _of_hypotheses(test: Mixture) -> Survey:
    """Evenly spread, if they are too many."""
    drawn = test.drawn(range(0, len(test.weights), test.weighted.table.variant.size // _MOST_ROWS + 1))
    (mdp, pair, variant, outcome), rows = drawn.outcomes(), drawn.table.variants
    (x, u), reward, noise = np.divmod(pair, test.actions), rows.reward[outcome], rows.noise[variant]
    places = mdp * test.states + x, u, mdp * test.states + rows.successor[outcome]
    moves = Moves(*places, rows.chance[outcome], reward, reward - noise, reward + noise)
    return Survey(moves, drawn.start.repeat(len(drawn.numbers), axis=0), test.largest_reward)


def _of_belief(test: Distribution) -> Survey:
    totals, rewards, mean = test.assumptions.rows.counts.sum(axis=2), test.reward_prior, test.mean_mdp()
    shares = [np.zeros(totals.shape) if test.fixed else 1 / (totals + 1)]
    rarest = [mean.transitions[0].min(axis=2, where=mean.transitions[0] > 0, initial=1)]
    if isinstance(rewards, Bernoulli):
        shares.append(1 / (flips := rewards.successes + rewards.failures + 1))
        rarest.append(np.minimum(rewards.successes, rewards.failures) / (flips - 1))
    if isinstance(rewards, Normal):
        mean = mean._replace(noise=np.hypot(rewards.noise, rewards.sd)[None])
    share, rare_share = (np.max(each, axis=(0, 2)) for each in (shares, np.where(np.less(rarest, _RARE), shares, 0)))
    return Survey(_moves(mean), mean.start, test.largest_reward, share, rare_share)


@lru_cache(1)
def _of_pool(test: Problem, seed: int) -> Survey:
    """The MDPs of a deep sea differ only in the names of their actions."""
    count = 1 if isinstance(test, DeepSea) else min(_MOST_MDPS, _MOST_BYTES // test.mdp_bytes + 1)
    moves, starts, largest = [], [], 0.0
    for first, mdps in _parts(test, seed, range(count)):
        moves.append(_moves(mdps, first))
        starts.append(np.broadcast_to(mdps.start, mdps.transitions.shape[:2]))
        largest = max(largest, float(np.abs(mdps.rewards).max()))
    return Survey(Moves(*map(np.concatenate, zip(*moves, strict=True))), np.concatenate(starts), largest)


def _parts(test: Problem, seed: int, numbers: range) -> Iterator[tuple[int, MDPs]]:
    size = min(_MOST_MDPS, _BYTES_AT_ONCE // test.mdp_bytes + 1)
    for first in numbers[::size]:
        yield first, pool_mdps(test, seed, range(first, min(first + size, numbers.stop)))


def _moves(mdps: MDPs, first: int = 0) -> Moves:
    mdp, x, u, slot = possible = np.nonzero(mdps.transitions)
    y = mdps.slots.successors[x, u, slot] if isinstance(mdps.slots, BySuccessor) else slot
    offset = (first + mdp) * mdps.transitions.shape[1]
    reward = mdps.rewards[mdp % len(mdps.rewards), x, u, slot]
    return Moves(offset + x, u, offset + y, mdps.transitions[possible], reward, *_payable(mdps, (mdp, x, u, y), reward))


def _payable(mdps: MDPs, steps: tuple[Array, ...], mean: Array) -> tuple[Array, Array]:
    """The lowest and highest reward of each (MDP, state, action, successor). Normal noise counts as one deviation."""
    mdp, x, u, y = steps
    noise, listed = (table[mdp % len(table), x, u] for table in (mdps.noise, mdps.listed))
    drawn, spread = np.where(listed[..., 0] == y[:, None], listed[..., 1], mean[:, None]), np.maximum(noise, 0)
    lowest = np.column_stack([drawn, mean - spread]).min(axis=1)
    highest = np.column_stack([drawn, mean + spread]).max(axis=1)
    return np.where(noise == COIN, 0, lowest), np.where(noise == COIN, 1, highest)
