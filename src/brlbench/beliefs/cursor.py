"""How an exact programme is read: a *cursor* follows one history, and writes the Bayes-optimal Q of its belief in `q`.

A kind of programme has a named tuple for its cursor, and registers its variants of the kernels here.
"""

from typing import Any, Self

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import by_kind, entry
from brlbench.kernels.loops import copy_into


class Shared(np.ndarray):
    """What a programme has solved holds in every episode, so a copy of a cursor needs no copy of it."""

    def __deepcopy__(self, _: Any) -> Self:
        return self


@by_kind()
def restart(c: Any) -> None:
    raise NotImplementedError


@by_kind()
def write_q(c: Any, x: int) -> None:
    raise NotImplementedError


@by_kind()
def advance(c: Any, x: int, u: int, y: int, reward: float) -> bool:
    """Tells whether the belief could take the step in."""
    raise NotImplementedError


def q_along(cursor: Any, states: Array, actions: Array, successors: Array, rewards: Array) -> Array:
    """Q*[episode, step, action] before each step of some histories. It is NaN after a step that was not taken in."""
    q = np.full((*states.shape, len(cursor.q)), np.nan)
    _follow(cursor, *(np.array(each, np.int64) for each in (states, actions, successors)), np.array(rewards, float), q)
    return q


@entry
def _follow(c: Any, states: Array, actions: Array, successors: Array, rewards: Array, q: Array) -> None:
    for i in range(len(q)):
        restart(c)
        for t in range(q.shape[1]):
            write_q(c, states[i, t])
            copy_into(q[i, t], c.q)
            if not advance(c, states[i, t], actions[i, t], successors[i, t], rewards[i, t]):
                break
