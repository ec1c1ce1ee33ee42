"""A belief whose rows are drawn into a merged MDP, a Dirichlet's in time that does not grow with the states.

A row's counts are a floor shared by all successors, plus an excess on a short list of them. The floor, of
total mass m, is one more Dirichlet component, spread over uniformly chosen states by stick-breaking with
Beta(1, m) pieces (Sethuraman's construction). Where that would not save time, the floor is 0.
"""

from dataclasses import replace
from math import ceil, inf, sqrt
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs import belief
from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.belief import Belief, count, draw_reward, forget, model_key
from brlbench.beliefs.dirichlet import Dirichlet, DirichletRows
from brlbench.beliefs.listing import floor_of, scaled
from brlbench.kernels.gammas import gammas
from brlbench.kernels.jit import by_kind, inline, kernel
from brlbench.kernels.loops import copy_into
from brlbench.kernels.streams import bits, integer, number, uniform
from brlbench.kernels.variates import dirichlet
from brlbench.solvers.merged import Merged, rows_of
from brlbench.solvers.slots import reward_for, slot_of, state_in

_SHORTEST_STICK = 1e-6
_BATCH = 1024  # Gammas, after which a batch takes no more pairs
_ONE = np.uint64(1)  # unsigned indices spare a check for negative ones
_FAINTEST = 1e-200  # a sum of Gammas below which those that underflow could matter
_STATES_PER_MASS = 28  # twice the sticks that a unit of mass needs on average
MOST_FLOOR = 1 / _STATES_PER_MASS


class Source(NamedTuple):
    excess: Belief
    floor: Array  # [state, action]
    listed: Array  # [state, action, i]: the slots with an excess
    length: Array  # [state, action]: how many
    marked: Array  # [state, action, slot]: the excess when the row was last drawn
    marked_total: Array  # [state, action]
    shapes: Array  # scratch: of a batch of Gammas
    gammas: Array  # scratch: their draws
    unsettled: Array  # scratch: those that take more than a first try
    room: int  # for the entries of a drawn row


def source(prior: Assumptions, draws: int) -> Source:
    """For up to `draws` rows of a pair."""
    floor, shape = _floor(prior), (*prior.rows.counts.shape[:2], prior.row_length)
    excess = replace(prior, rows=Dirichlet(scaled(prior.rows.counts, 1, -floor[:, :, None]))) if floor.any() else prior
    batch = _BATCH + draws * (prior.row_length + 1)
    return Source(
        excess=excess.belief(),
        floor=floor,
        listed=np.zeros(shape, np.uint16),
        length=np.zeros(floor.shape, np.uint32),
        marked=np.zeros(shape),
        marked_total=np.zeros(floor.shape),
        shapes=np.zeros(batch),
        gammas=np.zeros(batch),
        unsettled=np.zeros(batch, np.uint32),
        room=room_for(prior),
    )


def _floor(prior: Assumptions) -> Array:
    floor = floor_of(prior.rows.counts) * isinstance(prior.rows, Dirichlet)
    return np.where(floor * _STATES_PER_MASS > 1, 0.0, floor)


def room_for(prior: Assumptions) -> int:
    """The entries of a drawn row: its excesses, and more sticks than one row in 10¹⁵ needs."""
    states, highest = len(prior.rows.counts), float(_floor(prior).max())
    if prior.successors is None:
        return 2 * states
    return prior.row_length + (50 + ceil(_STATES_PER_MASS * highest * states) if highest else 0)


def source_bytes(prior: Assumptions, draws: float) -> float:
    states, actions, _ = prior.rows.counts.shape
    return (34 * states * actions + 20 * draws) * prior.row_length


@kernel
def forget_all(p: Source) -> None:
    forget(p.excess)
    copy_into(p.marked, p.excess.counts)
    states, actions = p.floor.shape
    for x in range(states):
        for u in range(actions):
            p.length[x, u], p.marked_total[x, u] = 0, p.excess.total[x, u]
            for y in range(p.marked.shape[2]):
                if p.excess.counts[x, u, y] > 0:
                    _append(p, x, u, y)


@inline
def _append(p: Source, x: int, u: int, y: int) -> None:
    p.listed[x, u, p.length[x, u]] = y
    p.length[x, u] += 1


@inline
def record(p: Source, x: int, u: int, y: int, reward: float) -> None:
    slot = slot_of(p.excess.slots, x, u, y)
    was_impossible = p.excess.counts[x, u, slot] == 0
    count(p.excess, x, u, y, reward)
    if was_impossible and p.excess.counts[x, u, slot] > 0:
        _append(p, x, u, slot)


@inline
def _variance(part: float, total: float) -> float:
    return part * (total - part) / (total * total * (total + 1))


@inline
def draws_needed(p: Source, x: int, u: int, epsilon: float) -> int:
    """K: enough draws to bring the variance of each marginal's mean down to ε."""
    floor, largest = p.floor[x, u], 0.0
    for i in range(p.length[x, u]):
        largest = max(largest, p.excess.counts[x, u, p.listed[x, u, i]])
    # The largest count is the nearest to half the total, so its marginal varies most.
    variance = _variance(floor + largest, p.excess.total[x, u] + floor * len(p.floor))
    return max(1, ceil(variance / epsilon))


@inline
def _deviations(before: float, total_before: float, now: float, total: float) -> float:
    change, variance = abs(now / total - before / total_before), _variance(before, total_before)
    return change / sqrt(variance) if variance > 0 else (inf if change > 0 else 0.0)


@inline
def drift(p: Source, x: int, u: int) -> float:
    """By how many standard deviations, summed over successors, the row's mean has moved since `mark`."""
    floor, states = p.floor[x, u], len(p.floor)
    total_before, total = p.marked_total[x, u] + floor * states, p.excess.total[x, u] + floor * states
    score = (states - p.length[x, u]) * _deviations(floor, total_before, floor, total)
    for i in range(p.length[x, u]):
        y = p.listed[x, u, i]
        score += _deviations(floor + p.marked[x, u, y], total_before, floor + p.excess.counts[x, u, y], total)
    return score


@inline
def mark(p: Source, x: int, u: int) -> None:
    p.marked_total[x, u] = p.excess.total[x, u]
    for i in range(p.length[x, u]):
        p.marked[x, u, p.listed[x, u, i]] = p.excess.counts[x, u, p.listed[x, u, i]]


@inline
def _put(m: Merged, end: np.uint64, y: int, probability: float, reward: float) -> float:
    """Write an entry, and give its part of the row's expected reward."""
    m.successor[end], m.probability[end] = y, probability
    return probability * reward


@by_kind("rows")
def draw_rows(b: Belief, p: Source, m: Merged, rng: Array) -> None:
    """Draw as many rows of each pair as the merged MDP's `first_row` asks for. `b` is `p.excess`."""
    states, actions = p.floor.shape
    key, end = model_key(rng), np.uint64(0)
    bits(rng)  # linked rows take no numbers from the stream, and the next model must differ
    for x in range(states):
        for u in range(actions):
            for draw, row in enumerate(rows_of(m, x, u)):
                belief.draw_row(b, x, u, number(key, draw), rng, p.gammas[:states])
                reward = 0.0
                for y in range(states):
                    reward += _put(m, end, y, p.gammas[y], b.rewards[x, u, y])
                    end += np.uint64(p.gammas[y] > 0)
                m.reward[row], m.first_entry[row + _ONE] = draw_reward(b, x, u, reward, rng), end


@inline
def _list_shapes(p: Source, m: Merged, pair: int) -> tuple[int, np.uint64]:
    """For each row of a batch of pairs, its excesses and then any floor's mass. Gives the next pair, and how many."""
    (states, actions), end = p.floor.shape, np.uint64(0)
    while pair < states * actions and end < _BATCH:
        x, u = _state_and_action(p, pair)
        length, mass = np.uint64(p.length[x, u]), p.floor[x, u] * states
        for _ in rows_of(m, x, u):
            for i in range(length):
                p.shapes[end + i] = p.excess.counts[x, u, p.listed[x, u, i]]
            p.shapes[end + length] = mass
            end += length + np.uint64(mass > 0)
        pair += 1
    return pair, end


@inline
def _state_and_action(p: Source, pair: int) -> tuple[np.uint32, np.uint32]:
    return divmod(np.uint32(pair), np.uint32(p.floor.shape[1]))


@inline
def _write_row(p: Source, m: Merged, x: int, u: int, row: np.uint64, at: np.uint64, rng: Array) -> np.uint64:
    """From the Gammas that start `at`. Gives where the next row's do."""
    states, rewards, end = len(p.floor), p.excess.rewards[x, u], np.uint64(m.first_entry[row])
    length, mass = np.uint64(p.length[x, u]), p.floor[x, u] * states
    parts, room, total = length + np.uint64(mass > 0), end + np.uint64(p.room), 0.0
    for i in range(parts):
        total += p.gammas[at + i]
    if total < _FAINTEST:  # the shares are independent of their total, so they can be drawn again
        dirichlet(rng, p.shapes[at : at + parts], p.gammas[at : at + parts])
        total = 1.0
    scale, reward = 1 / total, 0.0
    for i in range(length):
        slot = p.listed[x, u, i]
        reward += _put(m, end + i, state_in(p.excess.slots, x, u, slot), p.gammas[at + i] * scale, rewards[slot])

    stick, end = p.gammas[at + length] * scale if mass else 0.0, end + length
    while stick > 0:  # until there is no room, at the latest
        rest = stick * (uniform(rng) if mass == 1 else uniform(rng) ** (1 / mass))
        if stick < _SHORTEST_STICK or end + _ONE == room:
            rest = 0.0
        y = integer(rng, states)
        reward += _put(m, end, y, stick - rest, reward_for(p.excess.slots, x, u, y, rewards))
        stick, end = rest, end + _ONE
    m.reward[row], m.first_entry[row + _ONE] = draw_reward(p.excess, x, u, reward, rng), end
    return at + parts


@draw_rows.register(DirichletRows)
def _draw_dirichlets(b: Belief, p: Source, m: Merged, rng: Array) -> None:
    first = 0
    while first < p.floor.size:
        last, listed = _list_shapes(p, m, first)
        gammas(rng, p.shapes[:listed], p.gammas, p.unsettled)
        at = np.uint64(0)
        for pair in range(first, last):
            x, u = _state_and_action(p, pair)
            for row in rows_of(m, x, u):
                at = _write_row(p, m, x, u, row, at, rng)
        first = last
