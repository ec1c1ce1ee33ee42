"""Where a row keeps each next state. The last axis of a table in a kernel is the *slot*.

In a small or dense problem, slot y is state y. In a large one with few successors, each row lists its own, so that
work and memory follow what can happen. One more slot, the last, leads to a state that is drawn evenly from all: it
holds what a prior such as `vague` spreads over every state.
"""

from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import by_kind, inline


class ByState(NamedTuple):
    pass


class BySuccessor(NamedTuple):
    successors: Array  # [state, action, slot]: increasing, then padded with 0
    other_rewards: Array  # broadcasts to [state, action, next state]: for those not listed; empty if a row has but one


Slots = ByState | BySuccessor
BY_STATE = ByState()


@by_kind()
def state_in(slots: Slots, x: int, u: int, slot: int) -> int:
    return slot


@state_in.register(BySuccessor)
def _listed_state(slots: BySuccessor, x: int, u: int, slot: int) -> int:
    return 0 + slots.successors[x, u, slot]  # as wide as a slot


@by_kind()
def slot_of(slots: Slots, x: int, u: int, y: int) -> int:
    return y


@slot_of.register(BySuccessor)
def _listed_slot(slots: BySuccessor, x: int, u: int, y: int) -> int:
    for slot in range(slots.successors.shape[2] - 1):
        if slots.successors[x, u, slot] == y:
            return slot
    raise IndexError("this step is not among those that the problem lists")


@by_kind()
def reward_for(slots: Slots, x: int, u: int, y: int, rewards: Array) -> float:
    """Of a step to any state, given the row's rewards by slot."""
    return rewards[np.uint64(y)]


@reward_for.register(BySuccessor)
def _listed_reward(slots: BySuccessor, x: int, u: int, y: int, rewards: Array) -> float:
    for slot in range(len(rewards) - 1):
        if slots.successors[x, u, slot] == y:
            return rewards[slot]
    states, actions, next_states = slots.other_rewards.shape
    return slots.other_rewards[np.int64(x) % states, np.int64(u) % actions, y % next_states]


class Weights(NamedTuple):
    """γP as a solver holds it, by successor. A row is numbered state × actions + action."""

    successor: Array  # [row, slot]
    weight: Array  # the same
    used: Array  # [row]: the slots up to the last that has a weight, without the one that leads anywhere
    anywhere: Array  # [row]: the weight of that one


def weights_for(slots: BySuccessor) -> Weights:
    successor = slots.successors[..., :-1].reshape(-1, slots.successors.shape[2] - 1).copy()
    return Weights(successor, np.zeros(successor.shape), np.zeros(len(successor), np.uint16), np.zeros(len(successor)))


@inline
def write_weights(w: Weights, row: np.uint64, counts: Array, scale: float) -> None:
    used = 0
    for slot in range(len(counts) - 1):
        w.weight[row, slot] = counts[slot] * scale
        used = slot + 1 if counts[slot] else used
    w.used[row], w.anywhere[row] = used, counts[-1] * scale


@inline
def ahead(w: Weights, row: np.uint64, values: Array, their_mean: float) -> float:
    """Σ γP·values"""
    total = w.anywhere[row] * their_mean
    for slot in range(np.uint64(w.used[row])):
        total += w.weight[row, slot] * values[w.successor[row, slot]]
    return total
